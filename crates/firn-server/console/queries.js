// The query history, and a way to cancel what still runs.

import { literal } from "./session.js";
import { action, badge, card, count, duration, element, empty, grid, heading, moment, searchable } from "./view.js";

const MOST_CHARACTERS = 300;

export function queries({ pages }) {
  const trouble = element("div");
  const cancel = (query) =>
    query.end_time == null &&
    action("Cancel", trouble, () =>
      pages.perform(`select system$cancel_query(${literal(query.query_id)})`).then(update),
    );
  const draw = (found) =>
    !found.length
      ? empty("Nothing has run yet")
      : card(
          null,
          grid(
            [
              ["Time", (query) => moment(query.start_time)],
              [
                "Statement",
                (query) => [
                  element("code", { title: query.query_id }, query.query_text.slice(0, MOST_CHARACTERS)),
                  query.error_message && element("div.errors", query.error_message),
                ],
                "wraps",
              ],
              ["User", (query) => query.user_name],
              ["Status", (query) => badge(query.execution_status)],
              ["Took", (query) => query.end_time != null && duration(query.total_elapsed_time), "numeric"],
              ["Rows", (query) => count(query.rows_produced), "numeric"],
              ["", cancel],
            ],
            found,
          ),
        );
  const { field, place, update } = searchable((text, limit) => pages.poll("queries", text, limit), draw, 3000);
  return [heading("Queries", field), trouble, place];
}
