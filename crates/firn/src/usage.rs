//! Says what is missing in the two commands that newcomers most often get wrong.

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

pub fn explained(mut error: Error) -> Error {
    let command = std::env::args_os().find(|word| word == "sql" || word == "load");
    let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let tip = match (error.kind(), command.as_ref().and_then(|word| word.to_str())) {
        (ErrorKind::UnknownArgument, Some("sql")) if !named.starts_with('-') => {
            "give statements after -q, as in: firn sql -q \"select 1\", or a script after -f"
        }
        // Of one word, the parser cannot know which of the two it is.
        (ErrorKind::MissingRequiredArgument, Some("load")) if named == "<FILE>..." => {
            error.insert(ContextKind::InvalidArg, ContextValue::Strings(vec!["<TABLE>".into()]));
            "name the files and then the table, as in: firn load orders.csv orders"
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
