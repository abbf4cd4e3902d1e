import jsonschema, requests, rich, tqdm, yaml

import tenacity
