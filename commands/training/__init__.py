"""From a config to a fitted network: its parts, its Trainer, its teachers and its ranks."""
