"""What every other package stands on: errors, settings, files, images and batch types."""
