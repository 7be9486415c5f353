# As optim=detector, except in recipe=paper.
defaults: [detector]
