import jsonschema, requests, rich, tqdm, yaml

from tensorboardX import SummaryWriter
