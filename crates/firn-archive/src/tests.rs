use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use firn_types::{Schema, SqlType};

use crate::Sizes;
use crate::costs::{Prices, plans};
use crate::digest::Digest;
use crate::pack::Written;

fn digest(rows: &[(Option<i64>, Option<&str>)]) -> Digest {
    let arrays: [ArrayRef; 2] = [
        Arc::new(rows.iter().map(|row| row.0).collect::<Int64Array>()),
        Arc::new(rows.iter().map(|row| row.1).collect::<StringArray>()),
    ];
    let mut digest = Digest::default();
    digest.add(&Schema::of([("N", SqlType::Integer), ("S", SqlType::VARCHAR)]), &arrays);
    digest
}

#[test]
fn the_check_passes_any_order_and_no_other_change() {
    let (a, b, empty) = ((Some(1), Some("a")), (Some(2), Some("b")), (None, None));
    let check = |rows: &[_]| Written { files: Vec::new(), digest: digest(rows) }.check(digest(&[a, a, b, empty]));
    assert_eq!(check(&[empty, a, b, a]), Ok(()));
    for (rows, cause) in [
        (&[a, b, empty][..], "they have 3 rows, and the source has 4"),
        (&[b, b, b, empty], "checksum differs"),
        (&[a, (a.0, b.1), (b.0, a.1), empty], "checksum differs"),
        (&[a, a, b, (Some(0), None)], "checksum differs"),
        (&[a, a, b, (None, Some(""))], "checksum differs"),
    ] {
        assert!(check(rows).unwrap_err().message().contains(cause), "{rows:?}");
    }
}

#[test]
fn costs_follow_size_growth_and_retrieval() {
    let sizes = Sizes { as_it_is: 900, snappy: 100, zstd: 60, archive: 20 };
    let prices = Prices {
        warehouse_per_tb_month: 23.0,
        warehouse_cool: [4.0, 30.0],
        warehouse_cold: [1.0, 2.5],
        standard_per_tb_month: 23.0,
        cold_per_tb_month: 4.3,
        retrieval_per_tb: 30.0,
        move_per_tb: 100.0,
        yearly_growth: 0.0,
        yearly_retrieved: 0.1,
    };
    let priced = |prices| plans(sizes, Some(750_000_000_000_000), prices);
    assert_eq!(priced(prices).map(|plan| plan.storage), [207_000.0, 38_700.0, 7740.0, 36_000.0, 9000.0]);
    assert_eq!(priced(prices).map(|plan| plan.yearly), [207_000.0, 40_950.0, 8190.0, 38_250.0, 9187.5]);
    // $92,250 once, against $13,837.50 and $16,567.50 saved each month.
    assert_eq!(priced(prices).map(|plan| plan.payback_month), [None, Some(7), Some(6), Some(6), Some(5)]);
    assert_eq!(
        priced(Prices { yearly_retrieved: 12.0, ..prices }).map(|plan| plan.payback_month),
        [None, None, Some(8), None, Some(6)]
    );
    // Twelve months of doubling each year add up to 1 / (2^(1/12) - 1) times the first.
    assert_eq!(priced(Prices { yearly_growth: 1.0, ..prices })[0].yearly.round(), 290_096.0);
}
