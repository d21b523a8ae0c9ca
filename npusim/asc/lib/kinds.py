"""The enumerations and settings of the host's tilers. They are not the kernel language's, though named alike."""

from dataclasses import dataclass
from enum import IntEnum

TPosition = IntEnum("TPosition", "GM A1 A2 B1 B2 C1 C2 CO1 CO2 VECIN VECOUT VECCALC LCM SPM SHM TSCM MAX", start=0)
CubeFormat = IntEnum("CubeFormat", "ND NZ ZN ZZ NN ND_ALIGN SCALAR VECTOR ROW_MAJOR COLUMN_MAJOR", start=0)
MatrixTraverse = IntEnum("MatrixTraverse", "NOSET FIRSTM FIRSTN", start=0)
MatrixMadType = IntEnum("MatrixMadType", "NORMAL HF32 MXMODE", start=0)
DequantType = IntEnum("DequantType", "SCALAR TENSOR", start=0)
ScheduleType = IntEnum("ScheduleType", "INNER_PRODUCT OUTER_PRODUCT", start=0)
DataType = IntEnum(
    "DataType",
    "DT_FLOAT DT_FLOAT16 DT_INT8 DT_INT32 DT_UINT8 DT_INT16 DT_UINT16 DT_UINT32 DT_INT64 DT_UINT64 DT_DOUBLE DT_BOOL "
    "DT_STRING DT_COMPLEX64 DT_COMPLEX128 DT_QINT8 DT_QINT16 DT_QINT32 DT_QUINT8 DT_QUINT16 DT_STRING_REF DT_DUAL "
    "DT_VARIANT DT_BF16 DT_UNDEFINED DT_INT4 DT_UINT1 DT_INT2 DT_BFLOAT16 DT_MAX",
    start=0,
)
TPosition.__doc__ = "Where an operand lies."
CubeFormat.__doc__ = "How an operand is stored. It does not change the cut."
MatrixTraverse.__doc__ = "The axis of C along which tiles advance first."
MatrixMadType.__doc__ = "The cube's arithmetic. The 910B has no MXMODE."
DequantType.__doc__ = "Whether an integer product has one scale, or one for each column."
ScheduleType.__doc__ = "The vendor's loop order inside a Matmul."
DataType.__doc__ = "The host's names of element types. The cube multiplies float32, float16, bfloat16, int8 and int4."


@dataclass
class MatmulConfigParams:
    """Tells the tiler of the kernel's MatmulConfig."""

    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False
