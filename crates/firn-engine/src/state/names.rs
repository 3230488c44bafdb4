//! From the names in a statement to objects in the catalog. One that the session's roles may not see is missing.

use firn_catalog::{Catalog, Definition, Kind, Object, ROOT, Storage};
use firn_functions::error::nearest;
use firn_syntax::{ObjectKind, ObjectName, quote_identifier};
use firn_types::{Code, Error, ErrorKind, Reason, Result, Span, SqlType};
use uuid::Uuid;

use super::Session;
use super::bound::Access;
use super::rights::Principal;

const CANNOT_PERFORM: Code = Code::new(2043, "02000");
const NO_CURRENT_DATABASE: Code = Code::new(90105, "22000");
const NO_CURRENT_SCHEMA: Code = Code::new(90106, "22000");

pub(crate) fn catalog_kind(kind: ObjectKind) -> Kind {
    match kind {
        ObjectKind::Database => Kind::Database,
        ObjectKind::Schema => Kind::Schema,
        ObjectKind::Table | ObjectKind::IcebergTable | ObjectKind::ExternalTable | ObjectKind::View => Kind::Table,
        ObjectKind::DynamicTable | ObjectKind::MaterializedView | ObjectKind::EventTable => Kind::Table,
        ObjectKind::Sequence => Kind::Sequence,
        ObjectKind::Integration | ObjectKind::StorageIntegration | ObjectKind::CatalogIntegration => Kind::Integration,
        ObjectKind::NotificationIntegration => Kind::Integration,
        ObjectKind::Alert => Kind::Alert,
        ObjectKind::ExternalVolume => Kind::Volume,
        ObjectKind::FileFormat => Kind::FileFormat,
        ObjectKind::Stage => Kind::Stage,
        ObjectKind::Warehouse => Kind::Warehouse,
        ObjectKind::ResourceMonitor => Kind::Monitor,
        ObjectKind::User => Kind::User,
        ObjectKind::Procedure => Kind::Procedure,
        ObjectKind::Function => Kind::Function,
        ObjectKind::Task => Kind::Task,
        ObjectKind::Pipe => Kind::Pipe,
        ObjectKind::Stream => Kind::Stream,
        ObjectKind::Role => Kind::Role,
        ObjectKind::DatabaseRole => Kind::DatabaseRole,
        ObjectKind::Tag => Kind::Tag,
        ObjectKind::LifecyclePolicy => Kind::LifecyclePolicy,
    }
}

/// Whether such an object lies in no database.
pub(crate) fn is_of_account(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Database | Kind::Integration | Kind::Volume | Kind::Warehouse | Kind::Monitor | Kind::User | Kind::Role
    )
}

/// Whether an object of the right [`Kind`] is also of the narrower one that a statement names.
pub(crate) fn is_a(kind: ObjectKind, object: &Object) -> bool {
    let (storage, class) = (storage(object), super::privileges::class_of(object));
    match kind {
        ObjectKind::View => class.is_view(),
        ObjectKind::DynamicTable | ObjectKind::MaterializedView | ObjectKind::EventTable => class == kind,
        _ if class.is_view() => false,
        ObjectKind::NotificationIntegration => matches!(object.definition, Definition::NotificationIntegration { .. }),
        ObjectKind::ExternalTable => matches!(storage, Storage::External(_)),
        ObjectKind::IcebergTable => !matches!(storage, Storage::External(_) | Storage::Home { is_iceberg: false }),
        ObjectKind::StorageIntegration => matches!(object.definition, Definition::StorageIntegration { .. }),
        ObjectKind::CatalogIntegration => matches!(object.definition, Definition::CatalogIntegration { .. }),
        _ => true,
    }
}

pub(crate) fn check_is_a(kind: ObjectKind, object: &Object, name: &ObjectName) -> Result<()> {
    let error = || Error::compilation(Code::new(2203, "42601"), format!("Object '{name}' is not of the type {kind}."));
    is_a(kind, object).then_some(()).ok_or_else(|| error().at(name.span))
}

/// How messages start when they speak of this kind.
pub(crate) fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::Database => "Database",
        Kind::Schema => "Schema",
        Kind::Table => "Table",
        Kind::Stage => "Stage",
        Kind::Sequence => "Sequence",
        Kind::FileFormat => "File format",
        Kind::Integration => "Integration",
        Kind::Volume => "External volume",
        Kind::Warehouse => "Warehouse",
        Kind::Monitor => "Resource monitor",
        Kind::User => "User",
        Kind::Procedure => "Procedure",
        Kind::Function => "Function",
        Kind::Task => "Task",
        Kind::Pipe => "Pipe",
        Kind::Stream => "Stream",
        Kind::Role => "Role",
        Kind::DatabaseRole => "Database role",
        Kind::Tag => "Tag",
        Kind::LifecyclePolicy => "Storage lifecycle policy",
        Kind::Alert => "Alert",
    }
}

/// Rewords a missing object as USE and SHOW report it, which tools recognise by its code.
pub(crate) fn cannot_perform(error: Error) -> Error {
    if !error.is(Reason::NotFound) {
        return error;
    }
    let cause = error.message().lines().skip(1).chain(error.hint()).collect::<Vec<_>>().join(" ");
    Error::compilation(CANNOT_PERFORM, "Object does not exist, or operation cannot be performed.")
        .with_hint(cause)
        .at(error.span())
}

impl Session {
    /// The object that a name stands for, which must exist.
    pub(crate) fn object(&self, kind: Kind, name: &ObjectName) -> Result<Object> {
        let object = self.child(self.parent(kind, name)?, kind, &name.name).map_err(|error| error.at(name.span))?;
        self.check_watched(name, &object).map(|()| object)
    }

    /// Another object may have taken the name since the statement was authorised.
    pub(crate) fn check_watched(&self, name: &ObjectName, object: &Object) -> Result<()> {
        let watched = self.watched.borrow();
        let mut own = watched.iter().filter(|(kind, known, _)| *kind == object.kind() && known == name);
        own.try_for_each(|(.., privilege)| self.authorise(&Access::of(object, *privilege)))
    }

    /// Like [`Session::object`], but under IF EXISTS a missing one is `None`. What holds it must exist either way.
    pub(crate) fn object_if(&self, if_exists: bool, kind: Kind, name: &ObjectName) -> Result<Option<Object>> {
        if !if_exists {
            return self.object(kind, name).map(Some);
        }
        let found = self.find(self.parent(kind, name)?, kind, &name.name)?;
        found.iter().try_for_each(|object| self.check_watched(name, object)).map(|()| found)
    }

    /// `None` also if what would hold it is missing.
    pub(crate) fn lookup(&self, kind: Kind, name: &ObjectName) -> Result<Option<Object>> {
        match self.parent(kind, name).and_then(|parent| self.find(parent, kind, &name.name)) {
            Err(error) if error.kind() == ErrorKind::Statement => Ok(None),
            found => found,
        }
    }

    /// The id of the database or schema that holds, or would hold, the object with this name.
    pub(crate) fn parent(&self, kind: Kind, name: &ObjectName) -> Result<Uuid> {
        let parent = match kind {
            _ if is_of_account(kind) => return Ok(ROOT),
            Kind::Schema | Kind::DatabaseRole => self.database_or_current(name.database.as_deref()),
            _ => self.schema_or_current(name.database.as_deref(), name.schema.as_deref()),
        };
        parent.map(|parent| parent.id).map_err(|error| error.at(name.span))
    }

    pub(crate) fn database_or_current(&self, name: Option<&str>) -> Result<Object> {
        let name = name.or(self.database.as_deref()).ok_or_else(|| no_current(NO_CURRENT_DATABASE, "database"))?;
        self.holder(ROOT, Kind::Database, name)
    }

    pub(crate) fn schema_or_current(&self, database: Option<&str>, name: Option<&str>) -> Result<Object> {
        let database = self.database_or_current(database)?;
        let name = name.or(self.schema.as_deref()).ok_or_else(|| no_current(NO_CURRENT_SCHEMA, "schema"))?;
        self.holder(database.id, Kind::Schema, name)
    }

    fn holder(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Object> {
        let rights = self.rights()?;
        match self.catalog.find(parent, kind, name)? {
            Some(holder) if rights.looks_into(&holder)? => Ok(holder),
            _ => Err(self.missing(parent, kind, name)?),
        }
    }

    pub(crate) fn find(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Option<Object>> {
        Ok(self.visible(self.catalog.named(parent, kind, name)?)?.pop())
    }

    /// Those that names may stand for. A caller's temporary object never takes the place of what an owner's SQL names.
    pub(crate) fn visible(&self, objects: Vec<Object>) -> Result<Vec<Object>> {
        let owner = match self.principal {
            Principal::Owner(owner) => self.acting_owner.get().or(Some(owner)),
            _ => self.acting_owner.get(),
        };
        let (rights, mut visible) = (self.rights()?, Vec::new());
        for object in objects {
            let is_callers = object.temporary && owner.is_some_and(|owner| owner != object.owner);
            if !is_callers && rights.sees(&object)? {
                visible.push(object);
            }
        }
        Ok(visible)
    }

    pub(crate) fn child(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Object> {
        self.find(parent, kind, name)?.map_or_else(|| Err(self.missing(parent, kind, name)?), Ok)
    }

    /// What another object's definition names, such as a stage's integration. Its owner was authorised when that was set.
    pub(crate) fn stored_child(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Object> {
        let found = self.catalog.find(parent, kind, name)?;
        let object = found.map_or_else(|| Err(self.missing(parent, kind, name)?), Ok)?;
        object.check_decrypted().map(|()| object)
    }

    /// The same words, whether it is missing or hidden.
    fn missing(&self, parent: Uuid, kind: Kind, name: &str) -> Result<Error> {
        let code = if kind == Kind::Table { Code::TABLE_NOT_FOUND } else { Code::NOT_FOUND };
        let message = format!("{} '{}' does not exist or not authorized.", label(kind), self.qualified(parent, name)?);
        let error = Error::compilation(code, message);
        let is_near = |other: &str| other != name && nearest(name, [other]).is_some();
        let near = self.visible(self.catalog.choose(parent, kind, is_near)?)?;
        Ok(match nearest(name, near.iter().map(|other| other.name.as_str())) {
            Some(other) if other.to_uppercase() == name.to_uppercase() => error.with_hint(format!(
                "Did you mean {}? A name is read in upper case unless it is in double quotes.",
                quote_identifier(other)
            )),
            Some(other) => error.with_hint(format!("Did you mean {}?", quote_identifier(other))),
            None => error,
        })
    }

    pub(crate) fn qualified(&self, parent: Uuid, name: &str) -> Result<String> {
        qualified(&self.catalog, parent, name)
    }
}

/// A name with its database and schema, as it would be typed.
pub(crate) fn qualified(catalog: &Catalog, parent: Uuid, name: &str) -> Result<String> {
    Ok(match catalog.get(parent)? {
        Some(parent) => format!("{}.{}", qualified(catalog, parent.parent, &parent.name)?, quote_identifier(name)),
        None => quote_identifier(name),
    })
}

pub(crate) fn invalid_identifier(name: &str, span: impl Into<Option<Span>>) -> Error {
    Error::compilation(Code::new(904, "42000"), format!("invalid identifier '{}'", quote_identifier(name))).at(span)
}

fn no_current(code: Code, what: &str) -> Error {
    let keyword = what.to_uppercase();
    let message =
        format!("This session does not have a current {what}. Call 'USE {keyword}', or use a qualified name.");
    Error::new(ErrorKind::Statement, code, message)
}

pub(crate) fn storage(object: &Object) -> &Storage {
    match &object.definition {
        Definition::Table { storage, .. } => storage,
        _ => &Storage::Home { is_iceberg: false },
    }
}

pub(crate) fn already_exists(name: &ObjectName) -> Error {
    Error::compilation(Code::ALREADY_EXISTS, format!("Object '{name}' already exists.")).at(name.span)
}

/// A type as it is usually typed, without the sizes that it has by default.
pub fn type_name(sql_type: SqlType) -> String {
    let full = sql_type.to_string();
    match sql_type {
        SqlType::VARCHAR | SqlType::BINARY | SqlType::TIME | SqlType::Timestamp { precision: 9, .. } => {
            full.split('(').next().unwrap_or_default().to_owned()
        }
        _ => full,
    }
}
