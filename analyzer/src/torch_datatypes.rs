//! PyTorch's names for datatypes, as its Flight Recorder writes them.

use colltrace_trace::DataType;

/// Of two names for one type, the usual one comes first.
const NAMES: &[(&str, DataType)] = &[
    ("Float", DataType::F32),
    ("BFloat16", DataType::BF16),
    ("Half", DataType::F16),
    ("Double", DataType::F64),
    ("Long", DataType::I64),
    ("Int", DataType::I32),
    ("Short", DataType::I16),
    ("Char", DataType::I8),
    ("Byte", DataType::U8),
    ("Bool", DataType::U8),
    ("UInt16", DataType::U16),
    ("UInt32", DataType::U32),
    ("UInt64", DataType::U64),
    ("ComplexFloat", DataType::C64),
    ("ComplexDouble", DataType::C128),
    ("Float8_e4m3fn", DataType::F8_E4M3),
    ("Float8_e4m3fnuz", DataType::F8_E4M3),
    ("Float8_e5m2", DataType::F8_E5M2),
    ("Float8_e5m2fnuz", DataType::F8_E5M2),
];

pub(crate) fn named(name: &[u8]) -> Option<DataType> {
    NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, dtype)| dtype)
}

pub(crate) fn name_of(dtype: DataType) -> Option<&'static str> {
    NAMES.iter().find(|&&(_, known)| known == dtype).map(|&(name, _)| name)
}
