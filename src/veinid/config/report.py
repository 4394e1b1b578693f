"""The `report` section of params.yaml: what the tables and charts show. It affects no metric."""

from pydantic import Field

from veinid.core.params import Section


class TableParams(Section):
    """The selection for one table. An empty list selects all, and an empty `caption` keeps the table's title."""

    rows: list[str] = Field(default_factory=list)
    columns: list[str] = Field(default_factory=list)
    caption: str = ""


class ReportParams(Section):
    names: dict[str, str] = Field(default_factory=dict)
    tables: dict[str, TableParams] = Field(default_factory=dict)
    curves: list[str] = Field(default_factory=list)

    def get_display_name(self, name: str) -> str:
        return self.names.get(name, name)
