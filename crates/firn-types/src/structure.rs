//! The types that only an archive's columns have: 32-bit numbers, lists, maps and structs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use crate::SqlType;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Structure {
    Scalar(SqlType),
    Int,
    Real,
    List(Box<Member>),
    /// The key, which is never NULL, and the value.
    Map(Box<[Member; 2]>),
    Struct(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Members and columns share one series of ids.
    pub id: i32,
    pub name: String,
    pub structure: Structure,
}

impl Member {
    pub fn field(&self, is_nullable: bool) -> Field {
        let id = HashMap::from([("PARQUET:field_id".to_owned(), self.id.to_string())]);
        Field::new(&self.name, self.structure.arrow_type(), is_nullable).with_metadata(id)
    }
}

impl Structure {
    /// The type that SQL sees.
    pub fn sql_type(&self) -> SqlType {
        match self {
            Structure::Scalar(sql_type) => *sql_type,
            Structure::Int => SqlType::Integer,
            Structure::Real => SqlType::Float,
            Structure::List(_) => SqlType::Array,
            Structure::Map(_) | Structure::Struct(_) => SqlType::Object,
        }
    }

    /// What a reader of the data files gives.
    pub fn arrow_type(&self) -> DataType {
        match self {
            Structure::Scalar(sql_type) => sql_type.stored_type(),
            Structure::Int => DataType::Int32,
            Structure::Real => DataType::Float32,
            Structure::List(element) => DataType::List(Arc::new(element.field(true))),
            Structure::Map(pair) => {
                let entry = DataType::Struct(vec![pair[0].field(false), pair[1].field(true)].into());
                DataType::Map(Arc::new(Field::new("key_value", entry, false)), false)
            }
            Structure::Struct(members) => DataType::Struct(members.iter().map(|member| member.field(true)).collect()),
        }
    }

    pub fn members(&self) -> &[Member] {
        match self {
            Structure::List(element) => std::slice::from_ref(element),
            Structure::Map(pair) => &pair[..],
            Structure::Struct(members) => members,
            Structure::Scalar(_) | Structure::Int | Structure::Real => &[],
        }
    }

    pub fn members_mut(&mut self) -> &mut [Member] {
        match self {
            Structure::List(element) => std::slice::from_mut(element),
            Structure::Map(pair) => &mut pair[..],
            Structure::Struct(members) => members,
            Structure::Scalar(_) | Structure::Int | Structure::Real => &mut [],
        }
    }

    pub fn is_nested(&self) -> bool {
        !self.members().is_empty()
    }

    /// The members at every depth, each before its own.
    pub fn descendants(&self) -> Vec<&Member> {
        self.members().iter().flat_map(|member| std::iter::once(member).chain(member.structure.descendants())).collect()
    }
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Structure::Scalar(SqlType::VARCHAR) => f.write_str("VARCHAR"),
            Structure::Scalar(sql_type) => sql_type.fmt(f),
            Structure::Int => f.write_str("INT32"),
            Structure::Real => f.write_str("FLOAT32"),
            Structure::List(element) => write!(f, "ARRAY({})", element.structure),
            Structure::Map(pair) => write!(f, "MAP({}, {})", pair[0].structure, pair[1].structure),
            Structure::Struct(members) => {
                let members = members.iter().map(|member| format!("{} {}", member.name, member.structure));
                write!(f, "OBJECT({})", members.collect::<Vec<_>>().join(", "))
            }
        }
    }
}
