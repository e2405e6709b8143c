"""Container images: reading one, and showing it to the inspector and the doctor."""
