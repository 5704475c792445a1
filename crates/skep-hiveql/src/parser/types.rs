//! Type names.

use skep_core::{Field, HiveType, MAX_DECIMAL_PRECISION};

use super::{Parser, Result};

const MAX_VARCHAR: u32 = 65_535;
const MAX_CHAR: u32 = 255;
const MAX_UNION_VARIANTS: usize = 128;

impl Parser<'_> {
    pub(super) fn data_type(&mut self) -> Result<HiveType> {
        let Some(ty) = self.nested(Self::known_type)? else {
            self.next -= 1;
            return self.expected("a type such as INT, STRING, DECIMAL(10,2) or TIMESTAMP");
        };
        Ok(ty)
    }

    fn known_type(&mut self) -> Result<Option<HiveType>> {
        let word = self.word(0).to_owned();
        self.next += 1;
        Ok(Some(match word.as_str() {
            "boolean" => HiveType::Boolean,
            "tinyint" => HiveType::TinyInt,
            "smallint" => HiveType::SmallInt,
            "int" | "integer" => HiveType::Int,
            "bigint" => HiveType::BigInt,
            "float" | "real" => HiveType::Float,
            "double" => {
                self.keyword("precision");
                HiveType::Double
            }
            "decimal" | "dec" | "numeric" => self.decimal()?,
            "string" => HiveType::String,
            "varchar" => HiveType::Varchar(self.length("VARCHAR", MAX_VARCHAR)?),
            "char" => HiveType::Char(self.length("CHAR", MAX_CHAR)?),
            "binary" => HiveType::Binary,
            "date" => HiveType::Date,
            "timestamp" if self.keyword("with local time zone") => HiveType::TimestampLocalTz,
            "timestamp" => HiveType::Timestamp,
            "timestamplocaltz" => HiveType::TimestampLocalTz,
            "array" => HiveType::Array(Box::new(self.angled(Self::data_type)?)),
            "map" => self.angled(Self::map_entry)?,
            "struct" => HiveType::Struct(self.angled(Self::members)?),
            "uniontype" => {
                let variants = self.angled(|parser| parser.list(Self::data_type))?;
                if variants.len() > MAX_UNION_VARIANTS {
                    return self.invalid(format!("a UNIONTYPE has at most {MAX_UNION_VARIANTS} variants"));
                }
                HiveType::Union(variants)
            }
            _ => return Ok(None),
        }))
    }

    fn angled<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_symbol("<")?;
        let parsed = rule(self)?;
        self.expect_symbol(">")?;
        Ok(parsed)
    }

    fn decimal(&mut self) -> Result<HiveType> {
        let (precision, scale) = match self.optional_tuple(Self::integer::<u8>)?[..] {
            [] => (10, 0),
            [precision] => (precision, 0),
            [precision, scale] => (precision, scale),
            _ => return self.invalid("DECIMAL takes a precision and a scale"),
        };
        if !(1..=MAX_DECIMAL_PRECISION).contains(&precision) || scale > precision {
            return self.invalid("DECIMAL needs a precision from 1 to 38, and a scale no greater");
        }
        Ok(HiveType::Decimal(precision, scale))
    }

    fn length(&mut self, name: &str, max: u32) -> Result<u32> {
        match self.optional_tuple(Self::integer::<u32>)?[..] {
            [length] if (1..=max).contains(&length) => Ok(length),
            _ => self.invalid(format!("{name} needs a length from 1 to {max}")),
        }
    }

    fn map_entry(&mut self) -> Result<HiveType> {
        let key = self.data_type()?;
        if key.is_nested() {
            return self.invalid("a map's key must have a primitive type");
        }
        self.expect_symbol(",")?;
        Ok(HiveType::Map(Box::new(key), Box::new(self.data_type()?)))
    }

    fn members(&mut self) -> Result<Vec<Field>> {
        let mut names = std::collections::HashSet::new();
        self.list(|parser| {
            let name = parser.any_name()?.text;
            if !names.insert(name.clone()) {
                return parser.invalid(format!("the struct has two members named {name}"));
            }
            parser.expect_symbol(":")?;
            let ty = parser.data_type()?;
            // Hive, too, keeps no comment on a member.
            parser.after("comment", Self::string)?;
            Ok(Field::new(name, ty))
        })
    }
}
