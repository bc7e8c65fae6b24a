"""What .pxd files declare, read with Cython's parser.

This runs in a child process, with a folder as its argument: the parser evaluates `DEF` and `IF`,
so a file can keep it busy for ever.
"""

import gc
import sys
from pathlib import Path
from typing import Any

import msgspec
from Cython.Compiler import Errors, Main, Options, Scanning, Symtab

from abipin.contracts.cython import syntax
from abipin.contracts.cython.model import VERBATIM, Declaration, Field, Pxd
from abipin.contracts.cython.syntax import Node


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
    package = module if path.name.startswith("__init__.") else module.rpartition(".")[0]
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
        reader.declarations,
        reader.cimports,
        tuple(reader.star_cimports),
        tuple(name for name, each in reader.others.items() if each.kind == "inline"),
        others=reader.others,
        is_detailed=True,
        macros=reader.macros,
        c_names=reader.c_names,
    )


class _Reader:
    def __init__(self, package: str) -> None:
        self.package = package
        self.declarations: dict[str, Declaration] = {}
        self.cimports: dict[str, str] = {}
        self.star_cimports: list[str] = []
        self.others: dict[str, Declaration] = {}
        self.macros: dict[str, str] = {}
        self.c_names: dict[str, str] = {}
        self.constants = Scanning.CompileTimeScope()

    def visit(self, body: Node, header: str | None) -> None:
        for node in syntax.statements(body):
            if header:
                self.c_names.update(syntax.c_names(node))
            match syntax.kind(node):
                case "CDefExternNode":
                    self._verbatim(node.verbatim_include or "")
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
                    named = syntax.declared(node.base_type, node.declarator)
                    typedef = Declaration("typedef", header, target=named.type)
                    self.declarations.setdefault(named.name, typedef)
                case "CClassDefNode":
                    self._class(node, header)
                case _:
                    self._other(node, header)

    def _other(self, node: Node, header: str | None) -> None:
        if header is None:
            self._own(node)
        elif header != "*" and syntax.kind(node) == "CppClassNode":
            self.others[str(node.name)] = Declaration("cppclass", header)
        elif header != "*" and syntax.kind(node) == "CVarDefNode":
            for declarator in node.declarators:
                if not syntax.function_of(declarator):
                    self.macros[syntax.declared(node.base_type, declarator).name] = header

    def _own(self, node: Node) -> None:
        match syntax.kind(node):
            case "CFuncDefNode":
                self._inline(node)
            case "CVarDefNode" if node.visibility != "extern":
                for declarator in node.declarators:
                    self._exported(node.base_type, declarator)
            case "FusedTypeNode":
                types = ", ".join(map(syntax.base_type, node.types))
                self.others[str(node.name)] = Declaration("fused", target=types)
            case "CppClassNode" if node.attributes is not None:
                fields, methods = self._members(node.name, node.attributes)
                bases = ", ".join(map(syntax.base_type, node.base_classes))
                self.others[str(node.name)] = Declaration(
                    "cppclass", None, fields, methods=methods, target=bases or None
                )

    def _exported(self, base: Node, declarator: Node) -> None:
        named = syntax.declared(base, declarator)
        if (function := syntax.function_of(declarator)) is None:
            self.others[named.name] = Declaration("variable", target=named.type)
            return
        result = syntax.declared(base, declarator, until=function).type
        self.others[named.name] = Declaration(
            "function",
            fields=syntax.arguments(function),
            target=result + syntax.exception_clause(function, result),
            traits={"nogil": "yes"} if function.nogil else {},
        )

    def _inline(self, node: Node, prefix: str = "") -> None:
        named = syntax.declared(node.base_type, node.declarator)
        digest, mentions = syntax.body_of(node)
        self.others[prefix + named.name] = Declaration(
            "inline", target=named.type, traits={"body": digest}, mentions=mentions
        )

    def _verbatim(self, code: str) -> None:
        if digest := syntax.digest_of_c(code):
            blocks = self.others[VERBATIM].members if VERBATIM in self.others else {}
            blocks = blocks | {digest: digest}
            self.others[VERBATIM] = Declaration("verbatim", members=blocks)

    def _members(
        self, owner: str, statements: list[Node] | None
    ) -> tuple[tuple[Field, ...], tuple[Field, ...]]:
        """The fields and the methods of a class."""
        fields, methods = [], []
        for statement in statements or ():
            declarators = getattr(statement, "declarators", ())
            if syntax.kind(statement) == "CFuncDefNode":  # which has a place in the vtable too
                declarators = [statement.declarator]
                self._inline(statement, f"{owner}.")
            for declarator in declarators:
                named = syntax.declared(statement.base_type, declarator)
                if function := syntax.function_of(declarator):
                    kind = "cpdef " * bool(getattr(statement, "overridable", False))
                    names = tuple(each.name for each in syntax.arguments(function))
                    methods.append(Field(named.name, kind + named.type, names))
                else:
                    fields.append(named)
        return tuple(fields), tuple(methods)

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
            syntax.declared(attribute.base_type, declarator)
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
            stored_as = syntax.base_type(node.underlying_type)
            traits = {} if stored_as == "int" else {"stored as": stored_as}
            self.declarations[str(node.name)] = Declaration(
                "enum", header, members=members, traits=traits
            )
            return
        for name, number in members.items():  # an enum with no name only declares constants
            self.declarations[name] = Declaration(
                "constant", header, members={name: number}, lone=len(members) == 1
            )

    def _constant(self, node: Node) -> int | str:
        with Errors.local_errors(ignore=True):
            value = node.compile_time_value(self.constants)
        fits = isinstance(value, int) and -(1 << 63) <= value < 1 << 64
        return int(value) if fits else syntax.expression(node)

    def _class(self, node: Node, header: str | None) -> None:
        name = str(node.as_name or node.class_name)
        if node.body is None and name in self.declarations:
            return
        fields, methods = self._members(name, node.body and syntax.statements(node.body))
        decorators = [syntax.expression(each.decorator) for each in node.decorators or ()]
        is_extern = node.visibility == "extern"
        self.declarations[name] = Declaration(
            "class",
            (header or "*") if is_extern else None,
            fields,
            methods=methods,
            target=syntax.expression(node.bases.args[0])
            if node.bases and node.bases.args
            else None,
            final=any(each.rpartition(".")[2] == "final" for each in decorators),
            check_size=str(node.check_size) if node.check_size else None,
            origin=f"{node.module_name}.{node.class_name}" if is_extern else None,
        )


if __name__ == "__main__":
    gc.disable()  # the process is short, and collecting takes a quarter of it
    sys.stdout.buffer.write(msgspec.json.encode(read_job(Path(sys.argv[1]))))
