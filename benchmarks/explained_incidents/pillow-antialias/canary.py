from PIL import Image

photo = Image.new("RGB", (64, 48), "teal")
assert photo.resize((16, 12), Image.ANTIALIAS).size == (16, 12)
