//! What keeping data costs in a year, in the warehouse and out of it. A terabyte is 10^12 bytes.

use serde::Serialize;

use crate::Sizes;

pub const TERABYTE: f64 = 1e12;
/// How far ahead the month of paying back is looked for.
const MOST_MONTHS: u32 = 1200;

/// In dollars, and in shares of the data.
#[derive(Clone, Copy, Serialize)]
pub struct Prices {
    pub warehouse_per_tb_month: f64,
    /// The warehouse's own archive tiers: for storing a terabyte for a month, and for reading it.
    pub warehouse_cool: [f64; 2],
    pub warehouse_cold: [f64; 2],
    pub standard_per_tb_month: f64,
    pub cold_per_tb_month: f64,
    pub retrieval_per_tb: f64,
    /// The compute for exporting and archiving.
    pub move_per_tb: f64,
    pub yearly_growth: f64,
    pub yearly_retrieved: f64,
}

#[derive(Serialize)]
pub struct Plan {
    pub name: &'static str,
    pub terabytes: f64,
    /// Of today's data for a year.
    pub storage: f64,
    /// Of what the first year adds.
    pub growth: f64,
    pub retrieval: f64,
    pub yearly: f64,
    pub one_off: f64,
    /// The first month by whose end it has saved its one-off cost, if there is one.
    pub payback_month: Option<u32>,
}

/// The warehouse is taken to store what a Snappy export takes, or else `scale_to` bytes.
pub fn plans(sizes: Sizes, scale_to: Option<u64>, prices: Prices) -> [Plan; 5] {
    let stored = scale_to.unwrap_or(sizes.snappy) as f64 / TERABYTE;
    // The size in a month, as a multiple of today's.
    let grown = |month: u32| (1.0 + prices.yearly_growth).powf(f64::from(month) / 12.0);
    let first_year: f64 = (0..12).map(grown).sum();
    let plan = |name, terabytes: f64, price: f64, retrieval_price: f64, one_off: f64| {
        let retrieval = terabytes * prices.yearly_retrieved / 12.0 * retrieval_price;
        let saving = stored * prices.warehouse_per_tb_month - terabytes * price - retrieval;
        let mut saved = (0..MOST_MONTHS).scan(0.0, |saved, month| {
            *saved += saving * grown(month);
            Some(*saved)
        });
        let cents = |dollars: f64| (dollars * 100.0).round() / 100.0;
        Plan {
            name,
            terabytes,
            storage: cents(12.0 * terabytes * price),
            growth: cents((first_year - 12.0) * terabytes * price),
            retrieval: cents(first_year * retrieval),
            yearly: cents(first_year * (terabytes * price + retrieval)),
            one_off: cents(one_off),
            payback_month: saved.position(|saved| saving > 0.0 && saved >= one_off).map(|month| month as u32 + 1),
        }
    };
    // The export lies in standard storage for a month.
    let one_off = stored * (prices.standard_per_tb_month + prices.move_per_tb);
    let cold = |name, terabytes| plan(name, terabytes, prices.cold_per_tb_month, prices.retrieval_per_tb, one_off);
    [
        plan("warehouse", stored, prices.warehouse_per_tb_month, 0.0, 0.0),
        cold("cold_parquet", stored),
        cold("firn_archive", stored * sizes.archive as f64 / sizes.snappy as f64),
        plan("warehouse_cool", stored, prices.warehouse_cool[0], prices.warehouse_cool[1], stored * prices.move_per_tb),
        plan("warehouse_cold", stored, prices.warehouse_cold[0], prices.warehouse_cold[1], stored * prices.move_per_tb),
    ]
}
