//! EXECUTE IMMEDIATE FROM, which runs the statements of a staged file.

use firn_syntax::{ScriptFile, StageRef};
use firn_types::{Code, Error, Result, Span};

use super::inner::Inner;
use crate::state::Outcome;
use crate::state::bound::{Bound, Privilege};
use crate::state::execution::Execution;
use crate::statements::{BoundStatement, bound, files};

const MOST_BYTES: u64 = 10 << 20;

pub(crate) fn bind_file<'s>(run: &Execution, file: &ScriptFile) -> Result<BoundStatement<'s>> {
    let reference = match file {
        ScriptFile::Staged(reference) => reference.clone(),
        ScriptFile::Relative(path, span) => beside(run.session.binds.script.as_ref(), path, *span)?,
    };
    let Bound { needs, plan: stage } = files::bind(run, &reference, Privilege::Read)?;
    Ok(bound(needs, move |run| {
        let name = stage.shown_name("", &reference.path);
        let missing =
            || Error::compilation(Code::NOT_FOUND, format!("Remote file '{name}' was not found.")).at(reference.span);
        let file = stage.find("", &reference.path)?.ok_or_else(missing)?;
        let text = file.text(MOST_BYTES).map_err(|cause| Error::storage(format!("read '{name}'"), cause))?;
        if text.trim_start_matches('\u{feff}').starts_with("--!jinja") {
            return Err(Error::unsupported("a Jinja template in EXECUTE IMMEDIATE FROM").at(reference.span));
        }
        let (mut inner, mut statements, mut last) =
            (Inner::of(run)?, firn_syntax::statements(&text), Outcome::executed());
        inner.session.binds.script = Some(reference.clone());
        while let Some(parsed) = inner.session.parse(&mut statements) {
            let place = parsed.as_ref().ok().map(|parsed| parsed.span);
            last = parsed.and_then(|parsed| inner.run(&text, &parsed)).map(|rows| rows.outcome()).map_err(|error| {
                let before = error.span().or(place).and_then(|span| text.get(..span.start)).unwrap_or_default();
                let hint = format!(
                    "{} That is line {} of '{name}'.",
                    error.hint().unwrap_or_default(),
                    before.matches('\n').count() + 1
                );
                error.unplaced().with_hint(hint.trim_start())
            })?;
        }
        Ok(last)
    }))
}

/// The file at `path` from the folder of the running script.
fn beside(script: Option<&StageRef>, path: &str, span: Span) -> Result<StageRef> {
    let invalid = |cause: &str| Error::compilation(Code::INVALID_VALUE, format!("The path '{path}' {cause}.")).at(span);
    let script = script.ok_or_else(|| invalid("needs a stage, unless it is in a staged script"))?;
    let mut parts: Vec<&str> = if path.starts_with('/') { Vec::new() } else { script.path.split('/').collect() };
    parts.pop();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(|| invalid("leaves its stage"))?),
            name => parts.push(name),
        }
    }
    Ok(StageRef { kind: script.kind.clone(), path: parts.join("/"), span: Some(span) })
}
