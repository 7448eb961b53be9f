# Absolute floors for common models.
