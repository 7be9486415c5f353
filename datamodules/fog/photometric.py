"""Changes of a crop's colour and quality, through albumentations. None of them moves a pixel."""

import albumentations as A
import numpy as np


class Photometric:
    """Colour changes alike in all views of a sample. Blur, noise and compression reach only the student's."""

    def __init__(self) -> None:
        self.colour = A.Compose(
            [A.ColorJitter((0.6, 1.3), (0.6, 1.4), (0.3, 1.5), (-0.04, 0.04), p=1), A.ToGray(p=0.1)]
        )
        self.wear = A.Compose(
            [
                A.GaussianBlur(sigma_limit=(0.4, 1.0), p=0.2),
                A.GaussNoise((0.005, 0.03), per_channel=False, p=0.2),
                A.ImageCompression(quality_range=(40, 90), p=0.2),
            ]
        )

    def __call__(self, image: np.ndarray, seed: int, worn: bool) -> np.ndarray:
        """Takes and gives (H, W, 3) uint8 RGB."""
        for number, pipeline in enumerate([self.colour, self.wear] if worn else [self.colour]):
            pipeline.set_random_seed(seed + number)
            image = pipeline(image=image)["image"]
        return image
