"""Networks, losses and prediction for infrared small targets."""

# The built-in networks by the name that `model=` takes and weights store.
NETWORKS = {
    "mfeu": "mfeu:MFEUNet",
    "small_unet": "small:SmallUNet",
    "dnanet": "rivals.dnanet:DNANet",
    "istdu": "rivals.istdu:ISTDUNet",
    "mdvsfa": "rivals.mdvsfa:MDvsFA",
    "mlcl": "rivals.mlcl:MLCLNet",
    "lpnet": "rivals.lpnet:LPNet",
    "acm": "rivals.acm:ACM",
    "uiunet": "rivals.uiunet:UIUNet",
    "mshnet": "rivals.mshnet:MSHNet",
    "tophat": "classical.contrast:TopHat",
    "mpcm": "classical.contrast:MPCM",
    "ipi": "classical.ipi:IPI",
    "fkrw": "classical.fkrw:FKRW",
}
