use std::fs;

use firn_types::{Error, Host, OptionValue, Options, Setting};
use tempfile::TempDir;

use crate::database::{FILE_NAME, FORMAT_VERSION};
use crate::{Catalog, Definition, FormatChoice, FormatName, Kind, LoadDefaults, Object, PUBLIC, ROOT};

/// A new home, a connection to it, and its schema PUBLIC.
fn new_home() -> (TempDir, Catalog, Object) {
    let home = TempDir::new().unwrap();
    let catalog = Catalog::open(home.path(), &Host::default()).unwrap();
    let database = catalog.find(ROOT, Kind::Database, "FIRN").unwrap().unwrap();
    let schema = catalog.find(database.id, Kind::Schema, "PUBLIC").unwrap().unwrap();
    (home, catalog, schema)
}

fn table(schema: &Object, name: &str) -> Object {
    Object::new(
        schema.id,
        name,
        PUBLIC,
        Definition::Table {
            dynamic: None,
            takes_events: false,
            defaults: LoadDefaults::default(),
            constraints: Vec::new(),
            suspends_recluster: false,
            lifecycle: None,
            evolves: false,
            storage: Default::default(),
        },
    )
}

#[test]
fn objects_outlive_the_connection() {
    let (home, catalog, schema) = new_home();
    let object = Object { comment: Some("it's".into()), transient: true, ..table(&schema, "'; --\0 ü") };
    catalog.write(|transaction| transaction.insert(&object)).unwrap();
    drop(catalog);
    assert_eq!(
        Catalog::open(home.path(), &Host::default()).unwrap().find(schema.id, Kind::Table, &object.name),
        Ok(Some(object))
    );
}

#[test]
fn a_failed_change_leaves_nothing() {
    let (_home, catalog, schema) = new_home();
    let outcome = catalog.write(|transaction| {
        transaction.insert(&table(&schema, "A"))?;
        transaction.insert(&Object { temporary: true, ..table(&schema, "B") })?;
        Err::<(), _>(Error::cancelled())
    });
    assert_eq!(outcome, Err(Error::cancelled()));
    assert_eq!(catalog.children(schema.id), Ok(vec![]));
}

#[test]
fn a_temporary_object_hides_a_permanent_one_from_its_own_connection() {
    let (home, catalog, schema) = new_home();
    let (permanent, temporary) = (table(&schema, "T"), Object { temporary: true, ..table(&schema, "T") });
    catalog.write(|transaction| transaction.insert(&temporary).and(transaction.insert(&permanent))).unwrap();
    assert_eq!(catalog.find(schema.id, Kind::Table, "T"), Ok(Some(temporary)));
    assert_eq!(catalog.rival(&table(&schema, "T")), Ok(Some(permanent.clone())));
    assert_eq!(Catalog::open(home.path(), &Host::default()).unwrap().children(schema.id), Ok(vec![permanent]));
}

#[test]
fn a_dropped_tree_frees_its_names_and_is_remembered_until_forgotten() {
    let (home, catalog, schema) = new_home();
    let (old, database) = (table(&schema, "T"), catalog.get(schema.parent).unwrap().unwrap());
    catalog.write(|transaction| transaction.insert(&old).and(transaction.drop_tree(&database, 0))).unwrap();
    catalog.write(|transaction| transaction.insert(&Object::new(ROOT, "FIRN", PUBLIC, Definition::Database))).unwrap();

    let catalog = Catalog::open(home.path(), &Host::default()).unwrap();
    assert_eq!(catalog.get(old.id), Ok(None));
    let dropped = catalog.dropped().unwrap();
    assert_eq!(dropped, [database, schema, old]);
    catalog.forget(&dropped).unwrap();
    assert_eq!(catalog.dropped(), Ok(vec![]));
}

#[test]
fn racers_agree_on_one_new_home() {
    let scratch = TempDir::new().unwrap();
    let home = scratch.path().join("deep/home");
    let first_objects = || Catalog::open(&home, &Host::default()).unwrap().children(ROOT).unwrap();
    let seen = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(first_objects)).map(|t| t.join().unwrap()));
    assert_eq!(
        seen[0].iter().map(|object| &object.name).collect::<Vec<_>>(),
        ["ACCOUNTADMIN", "ADMIN", "COMPUTE_WH", "FIRN", "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN"]
    );
    assert!(seen.iter().all(|objects| *objects == seen[0]));
}

#[test]
fn a_newer_home_is_refused_by_new_and_open_connections() {
    let (home, catalog, _) = new_home();
    let newer = rusqlite::Connection::open(home.path().join(FILE_NAME)).unwrap();
    newer.pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
    for error in [Catalog::open(home.path(), &Host::default()).err(), catalog.write(|_| Ok(())).err()] {
        assert!(error.unwrap().message().contains(&format!("format version {}", FORMAT_VERSION + 1)));
    }
}

#[test]
fn a_damaged_file_is_named() {
    let home = TempDir::new().unwrap();
    for size in [0, 5000] {
        fs::write(home.path().join(FILE_NAME), vec![7; size]).unwrap();
        assert!(Catalog::open(home.path(), &Host::default()).err().unwrap().message().contains(FILE_NAME));
    }
}

#[test]
fn stored_definitions_keep_their_spelling() {
    let options = Options::from_iter([Setting::new("SKIP_HEADER", OptionValue::Number("1".into()))]);
    let file_format = Some(FormatChoice { named: Some(FormatName { schema: ROOT, name: "F".into() }), options });
    let stage = Definition::Stage {
        directory: None,
        url: None,
        defaults: LoadDefaults { file_format, ..LoadDefaults::default() },
        access: Options::default(),
    };
    let stored = concat!(
        r#"{"kind":"stage","url":null,"defaults":{"file_format":{"#,
        r#""named":{"schema":"00000000-0000-0000-0000-000000000000","name":"F"},"#,
        r#""options":[{"name":"SKIP_HEADER","value":{"number":"1"}}]},"copy_options":[]}}"#,
    );
    assert_eq!(serde_json::from_str::<Definition>(stored).unwrap(), stage);
    assert_eq!(serde_json::to_string(&stage).unwrap(), stored.replace("[]}}", r#"[]},"access":[]}"#));
}
