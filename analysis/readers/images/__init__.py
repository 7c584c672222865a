"""Read slide images, match them to slides, and prepare the copies that a study stores."""
