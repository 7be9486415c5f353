from faintsight.datamodules.fog.records import no_boxes

__all__ = ["no_boxes"]
