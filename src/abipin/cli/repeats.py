"""An option that takes one value may not be given two. Click would keep the last."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import click


def refuse_repeats(context: click.Context, words: Sequence[str]) -> None:
    """Raise if the words, of a group and of its commands, give such an option several values."""
    given: dict[str, list[str]] = defaultdict(list)
    while True:
        command, twin = context.command, copy.copy(context.command)
        single = {each.name: _repeatable(each) for each in command.params if _takes_one(each)}
        twin.params = [single.get(each.name, each) for each in command.params]
        lenient = click.Context(twin, resilient_parsing=True)  # the real parse names other faults
        values, words, _ = twin.make_parser(lenient).parse_args(list(words))
        for name, option in single.items():
            flag = max(option.opts, key=len)
            given[flag] += values.get(name or "", ())
            if len(distinct := list(dict.fromkeys(given[flag]))) > 1:
                cause = f"{flag} takes one value, and was given {' and '.join(distinct)}"
                raise click.UsageError(f"{cause}; give one, or run it once for each.", context)
        if not (isinstance(command, click.Group) and words):
            return
        if (inner := command.get_command(lenient, words[0])) is None:
            return
        context, words = click.Context(inner, context, info_name=words[0]), words[1:]


def _takes_one(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag)


def _repeatable(option: click.Parameter) -> click.Parameter:
    twin = copy.copy(option)
    twin.multiple = True
    return twin
