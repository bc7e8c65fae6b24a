"""rattler-build's library as a program, so that a build is quiet, can be killed and has a log."""

import argparse
import sys
from pathlib import Path

import rattler_build as builder


def render(recipe: Path, platform: str) -> list[builder.RenderedVariant]:
    """Each output of a recipe folder, for each of its variants."""
    platforms = builder.PlatformConfig(target_platform=platform)
    variants = builder.VariantConfig.from_files_with_context(
        [*recipe.glob("variants.yaml")], builder.JinjaConfig(platform=platforms)
    )
    return builder.Stage0Recipe.from_file(recipe / "recipe.yaml").render(
        variants, builder.RenderConfig(platform=platforms)
    )


def main() -> None:
    """Build the recipe that the command line names."""
    from rattler_build.progress import SimpleProgressCallback

    parser = argparse.ArgumentParser()
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--platform", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--channel", action="append")
    parser.add_argument("--package", action="append")
    arguments = parser.parse_args()
    try:
        for variant in render(arguments.recipe, arguments.platform):
            if variant.recipe.package.name in arguments.package:
                variant.run_build(
                    output_dir=arguments.output,
                    channels=arguments.channel,
                    progress_callback=SimpleProgressCallback(),
                    package_format="conda:9",
                    # The rendered recipe would hold the build's paths.
                    no_include_recipe=True,
                )
    except builder.RattlerBuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
