//! Writing plain data as a pickle of protocol 2. Nothing in it imports or calls.

use crate::pickle_opcodes::*;

pub(super) enum Value {
    None,
    Bool(bool),
    Int(i128),
    Text(String),
    Pair(Box<[Value; 2]>),
    List(Vec<Value>),
    Dict(Vec<(String, Value)>),
}

impl Value {
    pub(super) fn int(number: impl Into<i128>) -> Value {
        Value::Int(number.into())
    }

    pub(super) fn text(text: impl ToString) -> Value {
        Value::Text(text.to_string())
    }

    pub(super) fn dict<const N: usize>(fields: [(&str, Value); N]) -> Value {
        Value::Dict(fields.map(|(key, value)| (key.to_owned(), value)).into())
    }

    pub(super) fn to_pickle(&self) -> Vec<u8> {
        let mut out = vec![PROTO, 2];
        self.write(&mut out);
        out.push(STOP);
        out
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Value::None => out.push(NONE),
            Value::Bool(is_true) => out.push(if *is_true { NEWTRUE } else { NEWFALSE }),
            &Value::Int(number) => {
                let is_wide = i64::try_from(number).is_err();
                let (start, length): (&[u8], _) = match i32::try_from(number) {
                    Ok(_) => (&[BININT], 4),
                    Err(_) if is_wide => (&[LONG1, 16], 16),
                    Err(_) => (&[LONG1, 8], 8),
                };
                out.extend(start.iter().chain(&number.to_le_bytes()[..length]));
            }
            Value::Text(text) => write_text(text, out),
            Value::Pair(pair) => {
                pair.iter().for_each(|item| item.write(out));
                out.push(TUPLE2);
            }
            Value::List(items) => {
                out.extend([EMPTY_LIST, MARK]);
                items.iter().for_each(|item| item.write(out));
                out.push(APPENDS);
            }
            Value::Dict(fields) => {
                out.extend([EMPTY_DICT, MARK]);
                for (key, value) in fields {
                    write_text(key, out);
                    value.write(out);
                }
                out.push(SETITEMS);
            }
        }
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    out.push(BINUNICODE);
    out.extend((text.len() as u32).to_le_bytes());
    out.extend(text.as_bytes());
}
