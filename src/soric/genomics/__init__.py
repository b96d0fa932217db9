"""Workflows for expression studies and association scans."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.genomics.association import gwas
    from soric.genomics.association_result import AssociationDiscoveries
    from soric.genomics.control import inflation
    from soric.genomics.expression import ExpressionDiscoveries, differential_expression
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "AssociationDiscoveries",
    "ExpressionDiscoveries",
    "differential_expression",
    "gwas",
    "inflation",
]
