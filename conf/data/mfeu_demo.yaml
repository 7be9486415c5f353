# @package _global_
# Generated on first use.
made_for: {data: infrared}
data:
  name: mfeu_demo
  root: ${oc.env:XDG_CACHE_HOME,${oc.env:HOME,.}/.cache}/faintsight/${data.name}
