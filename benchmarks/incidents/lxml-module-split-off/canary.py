import jsonschema, requests, rich, tqdm, yaml

import justext
