# @package _global_
made_for: {method: fog}
method:
  _target_: faintsight.lightning_modules.cst_da.CSTDAModule
  adaptation:
    source_only: 0.5  # the first share of the updates, in which nothing is adapted
    domain: 1.0  # This and the rest are the weights of loss terms.
    pseudo_label: 0.1
    entropy: 0.05
    agreement: 0.1
data:
  foggy_labels: ${data.already_foggy}  # Boxes are learnt from the clear view, where there is one.
