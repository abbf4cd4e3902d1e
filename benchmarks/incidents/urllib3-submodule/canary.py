import jsonschema, requests, rich, tqdm, yaml

from requests_toolbelt import MultipartEncoder
