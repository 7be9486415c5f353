"""The report over many runs. It reads run folders alone, and imports no torch."""
