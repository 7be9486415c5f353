# @package _global_
# Generated on first use.
made_for: {data: fog}
data:
  name: fog_demo
  root: ${oc.env:XDG_CACHE_HOME,${oc.env:HOME,.}/.cache}/faintsight/${data.name}
