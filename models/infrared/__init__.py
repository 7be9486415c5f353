"""Networks, losses and prediction for infrared small targets."""

# The built-in networks by the name that `model=` takes and weights store.
NETWORKS = {
    "mfeu": "mfeu:MFEUNet",
    "tophat": "classical.contrast:TopHat",
    "mpcm": "classical.contrast:MPCM",
    "ipi": "classical.ipi:IPI",
    "fkrw": "classical.fkrw:FKRW",
}
