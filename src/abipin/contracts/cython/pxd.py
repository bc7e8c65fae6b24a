"""The types that .pxd files declare, read with Cython's parser.

This runs in a child process, with a folder as its argument: the parser evaluates `DEF` and `IF`,
so a file can keep it busy for ever.
"""

import gc
import sys
from pathlib import Path
from typing import Any

import msgspec
from Cython.CodeWriter import ExpressionWriter
from Cython.Compiler import Errors, Main, Nodes, Options, Scanning, Symtab

from abipin.contracts.cython.model import Declaration, Field, Pxd

Node = Any  # Cython's syntax tree has no types

_LENGTHS = {-1: "short ", 0: "", 1: "long ", 2: "long long "}
_SIGNS = {0: "unsigned ", 1: "", 2: "signed "}


def read_job(folder: Path) -> dict[str, Pxd]:
    """Parse the files below `root` that `paths` lists by module."""
    paths = msgspec.json.decode((folder / "paths").read_bytes(), type=dict[str, str])
    root = folder / "root"
    return {module: read_file(root, root / path, module) for module, path in paths.items()}


def read_file(root: Path, path: Path, module: str) -> Pxd:
    """What one .pxd declares, or the error that kept Cython from parsing it."""
    Errors.init_thread()
    options = Options.CompilationOptions(Options.default_options, language_level=3, cplus=True)
    context = Main.Context([str(root)], {}, cpp=True, language_level=3, options=options)
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    reader = _Reader(package)
    try:
        with Errors.local_errors(ignore=True) as errors:
            scope = Symtab.ModuleScope(module, None, context)
            source = Scanning.FileSourceDescriptor(str(path))
            tree = context.parse(source, scope, pxd=True, full_module_name=module)
        if errors:
            raise errors[0]
        reader.visit(tree.body, header=None)
    except Exception as error:  # the parser reports bad input with many kinds of error
        position = getattr(error, "position", None)
        cause = getattr(error, "message_only", None) or type(error).__name__
        where = path.relative_to(root).as_posix() + (f":{position[1]}" if position else "")
        return Pxd(error=f"{where}: {cause}")
    return Pxd(
        reader.declarations, reader.cimports, tuple(reader.star_cimports), (*reader.inlines,)
    )


def _kind(node: Node) -> str:
    return type(node).__name__


def _statements(node: Node) -> list[Node]:
    if _kind(node) == "StatListNode":
        return [each for statement in node.stats for each in _statements(statement)]
    return _statements(node.body) if _kind(node) == "CompilerDirectivesNode" else [node]


def _expression(node: Node) -> str:
    if isinstance(node, Nodes.CBaseTypeNode):
        return _base_type(node)
    return str(ExpressionWriter(allow_unknown_nodes=True).write(node))


def _base_type(node: Node) -> str:
    """A base type as text, without `const` and `volatile`, which change no layout."""
    match _kind(node):
        case "CSimpleBaseTypeNode" if node.name in ("int", "char", "double"):
            sign = "" if node.signed == 2 and node.name == "int" else _SIGNS[node.signed]
            return f"{sign}{_LENGTHS[node.longness]}{node.name}"
        case "CSimpleBaseTypeNode":
            return ".".join([*node.module_path, node.name or "object"])
        case "CComplexBaseTypeNode":
            return _declared(node.base_type, node.declarator).type
        case "TemplatedTypeNode":
            arguments = ", ".join(map(_expression, node.positional_args))
            return f"{_base_type(node.base_type_node)}[{arguments}]"
        case "MemoryViewSliceTypeNode":
            return f"{_base_type(node.base_type_node)}[{', '.join(':' * len(node.axes))}]"
        case "CNestedBaseTypeNode":
            return f"{_base_type(node.base_type)}.{node.name}"
        case "CTupleBaseTypeNode":
            return f"({', '.join(map(_base_type, node.components))})"
    return _base_type(node.base_type)


def _declared(base: Node, declarator: Node) -> Field:
    """A name and its type, with `*`, `[n]` and `(arguments)` written after the base type."""
    text = _base_type(base)
    while _kind(declarator) != "CNameDeclaratorNode":
        match _kind(declarator):
            case "CPtrDeclaratorNode":
                text += "*"
            case "CReferenceDeclaratorNode":
                text += "&"
            case "CArrayDeclaratorNode":
                text += f"[{_expression(declarator.dimension) if declarator.dimension else ''}]"
            case "CFuncDeclaratorNode":
                text += f"({', '.join(_arguments(declarator))})"
        declarator = declarator.base
    return Field(str(declarator.name), text)


def _arguments(function: Node) -> list[str]:
    found = []
    for argument in function.args:
        declared = _declared(argument.base_type, argument.declarator)
        is_named_self = "self" in (declared.name, declared.type)
        is_self = is_named_self or getattr(argument.base_type, "is_self_arg", False)
        found.append("self" if is_self else declared.type + ("=*" if argument.default else ""))
    return [*found, "..."] if function.has_varargs else found


def _is_function(declarator: Node) -> bool:
    while _kind(getattr(declarator, "base", None)) not in ("CNameDeclaratorNode", "NoneType"):
        declarator = declarator.base
    return _kind(declarator) == "CFuncDeclaratorNode"


class _Reader:
    def __init__(self, package: str) -> None:
        self.package = package
        self.declarations: dict[str, Declaration] = {}
        self.cimports: dict[str, str] = {}
        self.star_cimports: list[str] = []
        self.inlines: list[str] = []
        self.constants = Scanning.CompileTimeScope()

    def visit(self, body: Node, header: str | None) -> None:
        for node in _statements(body):
            match _kind(node):
                case "CDefExternNode":
                    self.visit(node.body, str(node.include_file or "*"))
                case "CImportStatNode":
                    self.cimports[str(node.as_name or node.module_name)] = str(node.module_name)
                case "FromCImportStatNode":
                    self._from_cimport(node)
                case "CStructOrUnionDefNode":
                    self._struct(node, header)
                case "CEnumDefNode":
                    self._enum(node, header)
                case "CTypeDefNode":
                    named = _declared(node.base_type, node.declarator)
                    typedef = Declaration("typedef", header, target=named.type)
                    self.declarations.setdefault(named.name, typedef)
                case "CClassDefNode":
                    self._class(node, header)
                case "CFuncDefNode":
                    self.inlines.append(_declared(node.base_type, node.declarator).name)

    def _from_cimport(self, node: Node) -> None:
        parts = [str(node.module_name)] if node.module_name else []
        if (node.relative_level or 0) > 0:
            parts.insert(0, self.package.rsplit(".", node.relative_level - 1)[0])
        module = ".".join(parts)
        for _, name, alias, *_ in node.imported_names:
            if name == "*":
                self.star_cimports.append(module)
            else:
                self.cimports[str(alias or name)] = f"{module}.{name}"

    def _struct(self, node: Node, header: str | None) -> None:
        fields = tuple(
            _declared(attribute.base_type, declarator)
            for attribute in node.attributes or ()
            for declarator in getattr(attribute, "declarators", ())
        )
        is_news = node.attributes is not None or node.name not in self.declarations
        if is_news and node.name != "void":  # which generators declare, and Cython ignores
            kind: Any = str(node.kind)
            self.declarations[str(node.name)] = Declaration(
                kind, header, fields, packed=bool(node.packed)
            )

    def _enum(self, node: Node, header: str | None) -> None:
        members: dict[str, int | str] = {}
        value: int | str = -1
        for item in node.items or ():
            if item.value is not None:
                value = self._constant(item.value)
            else:
                value = value + 1 if isinstance(value, int) else f"{value} + 1"
            members[str(item.name)] = value
            if isinstance(value, int):
                self.constants.declare(item.name, value)
        if node.name:
            self.declarations[str(node.name)] = Declaration("enum", header, members=members)
            return
        for name, number in members.items():  # an enum with no name only declares constants
            self.declarations[name] = Declaration(
                "constant", header, members={name: number}, lone=len(members) == 1
            )

    def _constant(self, node: Node) -> int | str:
        with Errors.local_errors(ignore=True):
            value = node.compile_time_value(self.constants)
        fits = isinstance(value, int) and -(1 << 63) <= value < 1 << 64
        return int(value) if fits else _expression(node)

    def _class(self, node: Node, header: str | None) -> None:
        name = str(node.as_name or node.class_name)
        if node.body is None and name in self.declarations:
            return
        fields, methods = [], []
        if node.body:
            for statement in _statements(node.body):
                # `cdef inline` methods have their body here, and still a place in the vtable.
                defined = [statement.declarator] if _kind(statement) == "CFuncDefNode" else []
                for declarator in getattr(statement, "declarators", defined):
                    declared = _declared(statement.base_type, declarator)
                    if not _is_function(declarator):
                        fields.append(declared)
                    elif getattr(statement, "overridable", False):
                        methods.append(Field(declared.name, f"cpdef {declared.type}"))
                    else:
                        methods.append(declared)
        decorators = [_expression(each.decorator) for each in node.decorators or ()]
        is_extern = node.visibility == "extern"
        self.declarations[name] = Declaration(
            "class",
            (header or "*") if is_extern else None,
            tuple(fields),
            methods=tuple(methods),
            target=_expression(node.bases.args[0]) if node.bases and node.bases.args else None,
            final=any(each.rpartition(".")[2] == "final" for each in decorators),
            check_size=str(node.check_size) if node.check_size else None,
            origin=f"{node.module_name}.{node.class_name}" if is_extern else None,
        )


if __name__ == "__main__":
    gc.disable()  # the process is short, and collecting takes a quarter of it
    sys.stdout.buffer.write(msgspec.json.encode(read_job(Path(sys.argv[1]))))
