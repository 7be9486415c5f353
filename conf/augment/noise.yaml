# Sensor noise and soft focus, for either task.
blur: {_target_: albumentations.GaussianBlur, sigma_limit: [0.3, 0.8], p: 0.2}
noise: {_target_: albumentations.GaussNoise, std_range: [0.0, 0.03], p: 0.5}
