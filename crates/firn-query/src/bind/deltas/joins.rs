//! The touched rows of a join.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use firn_types::Result;

use super::{Deltas, When, concatenated, id_of};
use crate::bind::build;
use crate::error::Explained;
use crate::typing::identity;

/// `join` of other rows. A join keeps its first input in memory, so `turns` puts the right one there.
fn rejoined(join: &Join, [left, right]: [LogicalPlan; 2], kind: JoinType, turns: bool) -> Result<LogicalPlan> {
    let (left, right, mut join) = (Arc::new(left), Arc::new(right), Join { join_type: kind, ..join.clone() });
    if turns {
        join.on.iter_mut().for_each(|(left, right)| std::mem::swap(left, right));
        (join.left, join.right, join.join_type) = (right, left, kind.swap());
    } else {
        (join.left, join.right) = (left, right);
    }
    LogicalPlan::Join(join).recompute_schema().explained()
}

impl Deltas<'_> {
    pub(super) fn joined(
        &self,
        join: &Join,
        sides: [LogicalPlan; 2],
        kind: JoinType,
        turns: bool,
    ) -> Result<LogicalPlan> {
        let ids = sides.each_ref().map(id_of);
        self.finished(join, rejoined(join, sides, kind, turns)?, ids)
    }

    fn finished(&self, join: &Join, pairs: LogicalPlan, [left, right]: [Expr; 2]) -> Result<LogicalPlan> {
        let only_chooses = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti);
        let id = if only_chooses { left } else { identity::of_keys([left, right]) };
        self.with_id(pairs, &LogicalPlan::Join(join.clone()), id)
    }

    pub(super) fn touched_pairs(&self, join: &Join, when: When) -> Result<Option<LogicalPlan>> {
        let (left, right) = (|| self.all(&join.left, when), || self.all(&join.right, when));
        let of_left = |rows: Option<LogicalPlan>, kind| {
            rows.map(|rows| self.joined(join, [rows, right()?], kind, false)).transpose()
        };
        match join.join_type {
            JoinType::Inner => {
                let touched_left = self.touched(&join.left, when)?;
                let of_right = self.touched(&join.right, when)?.map(|rows| {
                    let sides = [left()?, rows];
                    let ids = sides.each_ref().map(id_of);
                    let pairs = rejoined(join, sides, JoinType::Inner, true)?;
                    self.finished(join, self.without(pairs, ids[0].clone(), touched_left.as_ref())?, ids)
                });
                let of_right = of_right.transpose()?;
                concatenated([of_left(touched_left, JoinType::Inner)?, of_right])
            }
            JoinType::Right => {
                let rows = self.affected(join, false, when)?;
                rows.map(|rows| self.joined(join, [left()?, rows], JoinType::Right, true)).transpose()
            }
            JoinType::Full => {
                let unmatched = self.affected(join, false, when)?.map(|rows| {
                    let sides = [left()?, rows];
                    let ids = sides.each_ref().map(id_of);
                    let pairs = rejoined(join, sides, JoinType::Right, true)?;
                    self.finished(join, build(pairs, |pairs| pairs.filter(ids[0].clone().is_null()))?, ids)
                });
                concatenated([of_left(self.affected(join, true, when)?, JoinType::Left)?, unmatched.transpose()?])
            }
            kind => of_left(self.affected(join, true, when)?, kind),
        }
    }

    /// The rows of one side that are touched, or that match a touched row of the other at either moment.
    fn affected(&self, join: &Join, is_left: bool, when: When) -> Result<Option<LogicalPlan>> {
        let (own, other) = if is_left { (&join.left, &join.right) } else { (&join.right, &join.left) };
        let touched = self.touched(own, when)?;
        let Some(others) = concatenated([self.touched(other, When::Old)?, self.touched(other, When::New)?])? else {
            return Ok(touched);
        };
        let all = self.all(own, when)?;
        let id = id_of(&all);
        let matching = match is_left {
            true => rejoined(join, [all, others], JoinType::LeftSemi, true)?,
            false => rejoined(join, [others, all], JoinType::RightSemi, false)?,
        };
        let matching = self.without(matching, id, touched.as_ref())?;
        concatenated([touched, Some(matching)])
    }
}
