normalize_pixels: true
