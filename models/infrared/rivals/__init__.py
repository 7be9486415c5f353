"""The published networks that MFEU-Net is compared with, and their losses."""
