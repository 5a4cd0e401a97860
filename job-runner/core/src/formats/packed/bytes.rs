//! A tree as bytes, in memory only. JSON will not do: serde_json reads a long float roughly, and takes one key for a
//! message of its own, whatever the format.

use serde_json::Value;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const WHOLE: u8 = 3;
const NEGATIVE: u8 = 4;
const FLOAT: u8 = 5;
const TEXT: u8 = 6;
const LIST: u8 = 7;
const MAP: u8 = 8;

/// Seven bits at a time, the lowest first.
fn write_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn write_text(bytes: &mut Vec<u8>, text: &str) {
    write_number(bytes, text.len() as u64);
    bytes.extend(text.as_bytes());
}

fn write(bytes: &mut Vec<u8>, value: &Value) {
    let mut tagged = |tag, number| {
        bytes.push(tag);
        write_number(bytes, number);
    };
    match value {
        Value::Null => bytes.push(NULL),
        Value::Bool(is_true) => bytes.push(if *is_true { TRUE } else { FALSE }),
        Value::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(whole), _) => tagged(WHOLE, whole),
            (_, Some(negative)) => tagged(NEGATIVE, !negative as u64),
            _ => tagged(FLOAT, number.as_f64().unwrap_or_default().to_bits()),
        },
        Value::String(text) => {
            bytes.push(TEXT);
            write_text(bytes, text);
        }
        Value::Array(items) => {
            tagged(LIST, items.len() as u64);
            items.iter().for_each(|item| write(bytes, item));
        }
        Value::Object(fields) => {
            tagged(MAP, fields.len() as u64);
            for (key, field) in fields {
                write_text(bytes, key);
                write(bytes, field);
            }
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take(&mut self, count: usize) -> &[u8] {
        self.0.split_off(..count).expect("`write` has written them")
    }

    fn number(&mut self) -> u64 {
        let length = self.0.iter().take_while(|byte| **byte >= 0x80).count() + 1;
        self.take(length).iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
    }

    fn text(&mut self) -> String {
        let length = self.number() as usize;
        String::from_utf8_lossy(self.take(length)).into()
    }

    fn value(&mut self) -> Value {
        match self.take(1)[0] {
            NULL => Value::Null,
            tag @ (FALSE | TRUE) => (tag == TRUE).into(),
            WHOLE => self.number().into(),
            NEGATIVE => (!self.number() as i64).into(),
            FLOAT => f64::from_bits(self.number()).into(),
            TEXT => self.text().into(),
            LIST => (0..self.number()).map(|_| self.value()).collect(),
            _ => (0..self.number()).map(|_| (self.text(), self.value())).collect(),
        }
    }
}

#[derive(Debug)]
pub struct Bytes(Box<[u8]>);

impl Bytes {
    pub fn of(value: &Value) -> Self {
        let mut bytes = Vec::new();
        write(&mut bytes, value);
        Self(bytes.into())
    }

    pub fn to_value(&self) -> Value {
        Reader(&self.0).value()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
