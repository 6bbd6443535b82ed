from . import core as core, report as report, synthetic as synthetic
from .core.adjustment.sample import Sample as Sample
from .data.archive.ensemble import (
    Ensemble as Ensemble,
    open_ensemble as open_ensemble,
    open_field as open_field,
)
from .data.archive.inventory import Inventory as Inventory, inspect as inspect
from .data.archive.members import open_members as open_members
from .data.grids.grid import nearest_neighbours as nearest_neighbours
from .data.results import save_result as save_result
from .errors import InputError as InputError
from .workflows.adjustment.selections import area_trends as area_trends, split_event as split_event
from .workflows.adjustment.streamfunction import streamfunction as streamfunction
from .workflows.adjustment.unet import open_unet as open_unet, save_unet as save_unet
from .workflows.adjustment.workflow import adjust as adjust, open_sample as open_sample
from .workflows.causal.tigramite import (
    from_tigramite as from_tigramite,
    to_tigramite as to_tigramite,
)
from .workflows.constraints.diagnostics import (
    field_distances as field_distances,
    map_distances as map_distances,
)
from .workflows.constraints.workflow import weigh as weigh
from .workflows.evaluation.families import fingerprints as fingerprints
from .workflows.evaluation.precipitation import (
    precipitation_change as precipitation_change,
    precipitation_skill as precipitation_skill,
)
from .workflows.evaluation.workflow import evaluate as evaluate
from .workflows.fields import anomalies as anomalies, regrid as regrid
from .workflows.handover import to_core as to_core
from .workflows.netcs.regions import find_regions as find_regions
from .workflows.netcs.workflow import constrain as constrain, score as score
from .workflows.projection.workflow import project as project
from .workflows.results import open_result as open_result
from .workflows.scoring.adjustment import (
    score_adjustment as score_adjustment,
    with_truth as with_truth,
)
from .workflows.scoring.causal import score_discovery as score_discovery
from .workflows.scoring.constraints import score_weighting as score_weighting
from .workflows.scoring.regions import score_regions as score_regions
