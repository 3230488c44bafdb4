//! Every entry is well formed, and can be found.

use std::collections::HashSet;

use datafusion::logical_expr::lit;

use super::caster;
use crate::functions::{self, Kind, Volatility, aggregate, all, find, window};
use crate::typing::{Typed, literal};

#[test]
fn entries_are_well_formed() {
    let mut seen = HashSet::new();
    for function in all() {
        let name = function.names[0];
        for name in function.names {
            assert!(seen.insert(name), "{name} is listed twice");
            assert_eq!(*name, name.to_uppercase());
            assert!(std::ptr::eq(find(name).unwrap(), function));
        }
        let signature = &function.signature;
        assert!(!signature.count.is_empty(), "{name}");
        assert_eq!(signature.text.is_empty(), *signature.count.end() == 0, "{name}");
        assert!(function.docs.ends_with('.') && !function.docs.contains('\n'), "{name}");
        assert!(function.example.starts_with("select "), "{name}");
        assert!(function.example.contains(&format!("{}(", name.to_lowercase())), "{name}");
        assert!(function.result.is_some() || function.volatility != Volatility::Immutable, "{name}");
        assert!(function.kind != Kind::Session || function.volatility != Volatility::Immutable, "{name}");
    }
}

#[test]
fn a_near_miss_gets_a_suggestion() {
    let hint = |name| find(name).unwrap_err().hint().unwrap().to_owned();
    assert!(hint("LENGHT").starts_with("Did you mean LENGTH?"));
    assert!(hint("upper").starts_with("Did you mean UPPER?"));
    assert!(!hint("FROBNICATE").contains("Did you mean"));
    assert!(hint("FROBNICATE").contains("SHOW FUNCTIONS"));
}

#[test]
fn no_name_is_built_as_another_kind() {
    let one = || vec![literal::integer(1)];
    let anything = || Ok(Typed::boolean(lit(true)));
    for name in ["FROBNICATE", "ABS", "LAG"] {
        assert!(aggregate::call(&caster(), name, one(), &|_, _, _| anything()).is_err(), "{name}");
    }
    for name in ["FROBNICATE", "ABS", "MIN"] {
        assert!(window::call(&caster(), name, [one(), Vec::new()], &|_, _, _| anything()).is_err(), "{name}");
    }
    for name in ["MIN", "FLATTEN", "SYSTEM$WAIT"] {
        assert!(functions::call(&caster(), name, one()).is_err(), "{name}");
    }
}
