"""The detectors that the fog paper compares with. docs/rivals-fog.md gives their sources and our readings.

Their losses work on whole padded batches and mask what does not count, so a step hardly ever waits for the device.
In shapes, B is the batch, N the padded number of objects, A the anchors or cells and R the regions of an image.
"""
