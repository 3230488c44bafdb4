//! PUT, GET, LIST, REMOVE and COPY. Each function starts after its first keyword.

use firn_types::{Code, Error, Options, Result, Setting};

use super::Parser;
use super::options::Repeats;
use crate::lexer::{Kind, file_url};
use crate::query::Places;
use crate::{
    CopyFiles, CopyInto, CopySource, FormatSpec, ObjectKind, StageKind, StageRef, StagedSource, Statement,
    Transformation, Unload, UnloadSource,
};

const MAX_FILES: usize = 1000;

impl Parser<'_> {
    pub(super) fn put(&mut self) -> Result<Statement> {
        Ok(Statement::Put { source: self.local_path()?, stage: self.stage()?, options: self.options(Repeats::Never)? })
    }

    pub(super) fn get(&mut self) -> Result<Statement> {
        Ok(Statement::Get { stage: self.stage()?, folder: self.local_path()?, options: self.options(Repeats::Never)? })
    }

    pub(super) fn list(&mut self) -> Result<Statement> {
        Ok(Statement::List { stage: self.stage()?, pattern: self.only_pattern()? })
    }

    pub(super) fn remove(&mut self) -> Result<Statement> {
        Ok(Statement::Remove { stage: self.stage()?, pattern: self.only_pattern()? })
    }

    pub(super) fn copy(&mut self) -> Result<Statement> {
        if self.eat("FILES") {
            return self.copy_files();
        }
        self.expect("INTO")?;
        if matches!(self.peek().kind, Kind::Stage(_) | Kind::Text(_) | Kind::FileUrl(_)) {
            return self.unload();
        }
        let table = self.object_name(ObjectKind::Table)?;
        let columns = if self.at("(") { self.column_list()? } else { Vec::new() };
        let selected = if self.at("FROM (") { Some(self.transformation()?) } else { None };
        let source = if let Some((_, staged)) = &selected {
            CopySource::Stage(staged.stage.clone())
        } else if self.eat("FROM") {
            self.copy_source()?
        } else if self.at_end() || self.peek_at(1).is("=") {
            CopySource::Stage(StageRef { kind: StageKind::Table(table.clone()), path: String::new(), span: table.span })
        } else {
            return Err(self.expected("FROM, or an option as NAME = value"));
        };
        let mut options = self.options(Repeats::Never)?;
        let files = options.remove("FILES").as_ref().map(file_names).transpose()?;
        let mut pattern = take_pattern(&mut options)?;
        let mut file_format = options.remove("FILE_FORMAT").as_ref().map(FormatSpec::from_setting).transpose()?;
        let (transformation, staged) = selected.unzip();
        if let Some(staged) = staged {
            if pattern.is_some() && staged.pattern.is_some() && pattern != staged.pattern {
                let message = "conflicting values for option 'PATTERN'";
                return Err(Error::compilation(Code::INVALID_VALUE, message).at(staged.stage.span));
            }
            pattern = pattern.or(staged.pattern);
            // The statement's own clause comes first, as it does before a stage's format.
            let named = |name| FormatSpec { name: Some(name), ..FormatSpec::default() };
            file_format = file_format.or(staged.file_format.map(named));
        }
        let copy = CopyInto { table, columns, source, transformation, files, pattern, file_format, options };
        Ok(Statement::Copy(Box::new(copy)))
    }

    fn copy_files(&mut self) -> Result<Statement> {
        let target = self.expect("INTO").and_then(|()| self.stage())?;
        self.refuse("COPY FILES ... ", &["FROM ( SELECT"])?;
        let (source, mut options) = (self.expect("FROM").and_then(|()| self.stage())?, self.options(Repeats::Never)?);
        let (files, pattern) =
            (options.remove("FILES").as_ref().map(file_names).transpose()?, take_pattern(&mut options)?);
        let lists_files = options.remove("DETAILED_OUTPUT").as_ref().map_or(Ok(true), Setting::boolean)?;
        let copy = Statement::CopyFiles(Box::new(CopyFiles { target, source, files, pattern, lists_files }));
        options.iter().next().map_or(Ok(copy), |other| Err(other.unknown()))
    }

    fn unload(&mut self) -> Result<Statement> {
        let target = self.copy_source()?;
        // Keys may come before FROM, and any option before PARTITION BY.
        let mut options = Options::default();
        self.add_options_until("FROM", &mut options)?;
        self.expect("FROM")?;
        let source = if self.eat("(") {
            let query = self.query()?;
            self.expect(")").map(|()| UnloadSource::Query(query))?
        } else {
            UnloadSource::Table(self.object_name(ObjectKind::Table)?)
        };
        self.add_options_until("PARTITION BY", &mut options)?;
        let is_partitioned = self.eat("PARTITION BY");
        let partition_by =
            is_partitioned.then(|| self.delegate(Places::Keep, |parser| parser.parse_expr())).transpose()?;
        self.add_options_until(";", &mut options)?;
        let file_format = options.remove("FILE_FORMAT").as_ref().map(FormatSpec::from_setting).transpose()?;
        Ok(Statement::Unload(Box::new(Unload { target, source, partition_by, file_format, options })))
    }

    fn transformation(&mut self) -> Result<(Transformation, StagedSource)> {
        self.expect("FROM")?;
        self.expect("(")?;
        let start = self.peek().span;
        let query = self.query()?;
        let span = self.since(start);
        self.expect(")")?;
        Transformation::of(query, span)
    }

    fn copy_source(&mut self) -> Result<CopySource> {
        let span = self.peek().span;
        let url = match &self.peek().kind {
            Kind::FileUrl(path) => format!("file://{path}"),
            Kind::Text(literal) if !literal.as_text().starts_with('@') => literal.as_text(),
            _ => return self.stage().map(CopySource::Stage),
        };
        self.advance();
        Ok(CopySource::Url { url, span })
    }

    pub(super) fn stage(&mut self) -> Result<StageRef> {
        let text = match &self.peek().kind {
            Kind::Stage(text) => text.clone(),
            Kind::Text(literal) => literal.as_text(),
            _ => return Err(self.expected("a stage, such as @name/path; a path with spaces goes in single quotes")),
        };
        let stage = StageRef::parse(&text, Some(self.peek().span))?;
        self.advance();
        Ok(stage)
    }

    fn local_path(&mut self) -> Result<String> {
        let path = match &self.peek().kind {
            Kind::FileUrl(path) => Some(path.clone()),
            Kind::Text(literal) => file_url(&literal.as_text()).map(str::to_owned),
            _ => None,
        };
        let path = path.filter(|path| !path.is_empty());
        let path = path.ok_or_else(|| self.expected("a local path, such as file:///data/a.csv"))?;
        self.advance();
        Ok(path)
    }

    fn only_pattern(&mut self) -> Result<Option<String>> {
        let mut options = self.options(Repeats::Never)?;
        let pattern = take_pattern(&mut options)?;
        options.iter().next().map_or(Ok(pattern), |other| Err(other.unknown()))
    }
}

fn take_pattern(options: &mut Options) -> Result<Option<String>> {
    options.remove("PATTERN").map(|pattern| pattern.text().map(str::to_owned)).transpose()
}

fn file_names(setting: &Setting) -> Result<Vec<String>> {
    match setting.texts()? {
        names if names.is_empty() => Err(setting.invalid("at least one name")),
        names if names.len() > MAX_FILES => {
            let message = format!("FILES has {} names, and takes at most {MAX_FILES}", names.len());
            Err(Error::compilation(Code::INVALID_VALUE, message)
                .with_hint("Choose the files with a path or a PATTERN.")
                .at(setting.span))
        }
        names => Ok(names),
    }
}
