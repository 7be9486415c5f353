# MFEU-Net's optimiser, so that a comparison is fair. With recipe=paper, that of the model's authors.
defaults: [mfeu]
