//! What a long history costs, counted in store operations and in what is kept.

use std::sync::Arc;

use firn_types::faults::NthStep;

use super::*;
use crate::delta::checkpoint::INTERVAL as CHECKPOINT_INTERVAL;
use crate::iceberg::metadata::{FILES_LISTED, SNAPSHOTS_LISTED};
use crate::iceberg::retention::{SHRUNK_ABOVE, SHRUNK_AFTER};
use crate::iceberg::snapshot::MAX_MANIFESTS;
use crate::receipts::{MAX_DEPTH, Receipt};

const COMMITS: u64 = 260;

#[test]
fn costs_stay_bounded_as_history_grows() {
    let (place, _) = Place::with_table();
    let (depth, manifests) = (u64::from(MAX_DEPTH), MAX_MANIFESTS as u64);
    for rows in 1..=COMMITS {
        let counter = Arc::<NthStep>::default();
        let mut table = Table::open(&place.url, &Host::with_faults(counter.clone())).unwrap();
        let opening = counter.steps();
        assert!(opening <= CHECKPOINT_INTERVAL + 20, "{opening} steps to open version {rows}");
        load(&mut table, rows).unwrap();
        let loading = counter.steps() - opening;
        let checkpoint = if rows % CHECKPOINT_INTERVAL == 0 { 3 * CHECKPOINT_INTERVAL + 30 } else { 0 };
        // One look for an Iceberg writer's commit, and then a read and a write to shrink an earlier metadata file.
        let mirror = 1 + if rows > SHRUNK_ABOVE as u64 { 5 } else { 0 };
        let most = 40 + 2 * depth + manifests + checkpoint + mirror;
        assert!(loading <= most, "{loading} steps to commit version {rows}");
        assert!(place.manifests().len() <= MAX_MANIFESTS);
    }
    assert_eq!(place.rows(), (1..=COMMITS).collect::<Vec<_>>());
    let history = place.open().load_history().unwrap();
    assert!(history.files().iter().map(|file| file.name.parse::<u64>().unwrap()).eq(1..=COMMITS));

    let metadata = place.iceberg();
    let lengths = ["snapshots", "snapshot-log", "metadata-log"].map(|list| metadata[list].as_array().unwrap().len());
    assert_eq!(lengths, [SNAPSHOTS_LISTED, SNAPSHOTS_LISTED, FILES_LISTED]);
    let total = &metadata["snapshots"][SNAPSHOTS_LISTED - 1]["summary"]["total-records"];
    assert_eq!(*total, (1..=COMMITS).sum::<u64>().to_string());
    for version in 1..=COMMITS {
        let is_shrunk = version > SHRUNK_ABOVE as u64 && version + SHRUNK_AFTER <= COMMITS;
        let listed = place.iceberg_at(version)["snapshots"].as_array().unwrap().len() as u64;
        assert_eq!(listed, if is_shrunk { 1 } else { version.min(SNAPSHOTS_LISTED as u64) });
    }
    let count = |folder, suffix| place.names(folder).iter().filter(|name| name.ends_with(suffix)).count();
    assert_eq!([count("metadata", ".json"), count("_delta_log", ".parquet")], [COMMITS as usize + 1, 3]);

    // Folding everything each time would write some nine entries per load by now, and ever more.
    let receipts = place.names("_receipts").into_iter().map(|name| fs::read(place.root.join("_receipts").join(name)));
    let entries =
        receipts.map(|json| serde_json::from_slice::<Receipt>(&json.unwrap()).unwrap().entries().unwrap().len());
    assert!(entries.sum::<usize>() <= 4 * COMMITS as usize);

    // A slow writer can put the checkpoint hint back, even to a checkpoint that has gone since.
    fs::write(place.root.join("_delta_log/_last_checkpoint"), r#"{"version":20,"size":23}"#).unwrap();
    assert_eq!(place.rows().len() as u64, COMMITS);
}
