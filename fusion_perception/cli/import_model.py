"""`import-model`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusion_perception.cli.common import say
from fusion_perception.detectors.pack import CARD, UNKNOWN_LICENCE
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.files import command_output
from fusion_perception.recordings.licences import is_non_commercial
from fusion_perception.tools.import_model.job import NETWORK, write_pack
from fusion_perception.tools.import_model.sources import convert_source


def import_model(
    source: Annotated[
        str,
        Argument(
            help="Autoware's CenterPoint, as a folder or a Hugging Face NAME or NAME@REVISION; "
            "or an OpenPCDet PointPillars checkpoint."
        ),
    ],
    out: Annotated[Path, Option(help="Folder for the pack.")],
    config: Annotated[Path | None, Option(help="OpenPCDet's config, or Autoware's if it lies elsewhere.")] = None,
    variant: Annotated[str | None, Option(help="Which of several CenterPoints, such as tiny.")] = None,
    licence: Annotated[str | None, Option(help="The terms of the weights, where their files do not tell.")] = None,
    fusion_model: Annotated[str, Option(help="The pack whose refiner and camera network follow them.")] = "default",
) -> None:
    """Make a model pack from someone else's weights."""
    fusion = load_pillar_fusion_pack(fusion_model)
    path = Path(source).expanduser()
    names = [CARD, NETWORK, *(file.name for file in fusion.files)]
    with command_output(out, "import-model", names, inputs=[path, config, fusion.folder / CARD]) as scratch:
        converted = convert_source(source, variant, config)
        licence = licence or converted.licence or UNKNOWN_LICENCE
        card = write_pack(converted, path.resolve().name if path.exists() else source, licence, fusion, scratch, say)
    if licence == UNKNOWN_LICENCE:
        say("warning: The files state no terms for the weights. Give them with --licence.")
    if is_non_commercial(fusion.card.origin.licence) and not is_non_commercial(licence):
        say(f"The pack {fusion_model} makes this one non-commercial too. --fusion-model simulated does not.")
    say(f"Wrote a {card.architecture} pack for {', '.join(card.channels)}, under {card.origin.licence}.")
    say(f"Use it with --model {out}")
