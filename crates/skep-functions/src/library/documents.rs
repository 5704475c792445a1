//! Functions that pick parts out of JSON and URLs.

use arrow::array::ArrayRef;
use datafusion_spark::function::url::try_parse_url;
use skep_values::Value;

use super::json_path::Path;
use super::{Call, Function, TEXT};
use crate::Result;
use crate::kernel::{Operands, Prepared};

pub(super) const FUNCTIONS: &[Function] = &[
    ("get_json_object", |f| f.takes(&[TEXT, TEXT])?.costly(TEXT, |a| pick_json(a, Path::parse))),
    ("#json_member", |f| {
        f.takes(&[TEXT, TEXT])?.costly(TEXT, |a| pick_json(a, |name| Some(Path::key(name))))
    }),
    ("parse_url", |f| f.takes_from(2, &[TEXT, TEXT, TEXT])?.native(try_parse_url(), TEXT)),
    ("#url_part", |mut f| {
        // `QUERY:key` is parse_url's two last arguments in one.
        if let Some(key) = f.args[1].constant(|part| Some(part.as_str()?.strip_prefix("QUERY:")?.to_owned()))
        {
            f.args.truncate(1);
            for part in ["QUERY", &key] {
                f.args.push(crate::Typed::literal(Value::from(part), TEXT)?);
            }
        }
        Call::takes_from(f, 2, &[TEXT, TEXT, TEXT])?.native(try_parse_url(), TEXT)
    }),
];

fn pick_json<'a>(a: &Operands<'a>, path_of: fn(&'a str) -> Option<Path<'a>>) -> Result<ArrayRef> {
    let documents = a.texts(0);
    let mut paths = Prepared::new(a.texts(1), path_of);
    a.to_texts(|row, out| {
        let found = paths.at(row).as_ref().and_then(|path| path.find(documents.at(row)));
        out.push_option(found.as_deref());
    })
}
