//! What an evaluation means, in plain words. Pure policy, on what was measured.

use super::{Evaluation, Rung};
use crate::kinds::{self, Advice};
use crate::types::RowKind;
use crate::{Info, Recipe, Route};

/// A recall this little below the one asked for is within what calibration promises.
const SLACK: f64 = 0.01;
const FEW_QUERIES: usize = 100;
/// Among fewer rows, shares and bucket sizes are mostly chance.
const FEW_ROWS: usize = 1000;

/// The most urgent first.
pub fn of(evaluation: &Evaluation, recipe: &Recipe) -> Vec<String> {
    let info = &evaluation.info;
    let zero_rows = (info.zero_rows > 0).then(|| {
        let (what, why) = if info.metric.row_kind() == RowKind::Documents {
            ("empty", "")
        } else {
            ("all zeros", " Did their embedding fail?")
        };
        format!("{} of the rows are {what}, so no search returns them.{why}", info.zero_rows)
    });
    let Some(rung) = evaluation.rung() else {
        let remedy = if evaluation.threshold.is_some() { " Try a lower threshold." } else { "" };
        let nothing = format!("There is nothing to measure: no query has a row to find.{remedy}");
        return [nothing].into_iter().chain(zero_rows).collect();
    };
    let mut advice = Vec::from_iter(gate(evaluation, rung));
    advice.push(recall(evaluation, rung));
    advice.extend(spread(rung));
    advice.extend(drift(evaluation));
    advice.extend(speed(evaluation, rung));
    advice.extend(zero_rows);
    if info.rows - info.zero_rows >= FEW_ROWS {
        let own = kinds::of(info.family).advice(recipe);
        advice
            .extend([lopsided_bits(info, &own), repeated_bits(info), crowded_bucket(info, &own)].into_iter().flatten());
    }
    advice.extend(comparison(evaluation));
    advice.extend(few_results(evaluation));
    advice.extend(evidence(evaluation));
    advice
}

fn is_short(rung: &Rung) -> bool {
    rung.recall + SLACK.max(2.0 * rung.standard_error) < rung.asked
}

fn gate(evaluation: &Evaluation, rung: &Rung) -> Option<String> {
    let least = evaluation.min_recall.filter(|_| evaluation.passed == Some(false))?;
    let enough = evaluation.ladder.iter().find(|other| other.recall >= least)?;
    Some(format!(
        "Recall {:.3} is below the least allowed, {least}. Asking for {} gave {:.3}.",
        rung.recall, enough.asked, enough.recall
    ))
}

fn recall(evaluation: &Evaluation, rung: &Rung) -> String {
    let Rung { asked, recall, standard_error, .. } = rung;
    let measured = format!("asked for {asked}, searches delivered {recall:.3} ± {:.3}", 2.0 * standard_error);
    match (is_short(rung), evaluation.stored_queries || !kinds::of(evaluation.info.family).is_trained()) {
        (false, _) => format!("Recall holds: {measured}."),
        (true, false) => format!("Recall falls short: {measured}. Calibrate the index on these queries."),
        (true, true) => {
            format!("Recall falls short: {measured}. Ask for more, or build with more tables or code bits.")
        }
    }
}

fn spread(rung: &Rung) -> Option<String> {
    let (worst, percent) = (rung.worst_tenth, 100.0 * rung.found_nothing);
    (worst < 1.0).then(|| {
        format!("The worst tenth of the queries got {worst:.3}, and {percent:.1}% found none of their true results.")
    })
}

fn drift(evaluation: &Evaluation) -> Vec<String> {
    let Some(drift) = &evaluation.drift else { return Vec::new() };
    let signs = drift.signs.iter().filter(|sign| sign.drifted);
    let conclusion = match (evaluation.info.metric.row_kind() == RowKind::Vectors, drift.drifted) {
        (false, true) => "These rows differ from the stored ones.",
        (false, false) => "These rows show no drift from the stored ones.",
        (true, true) => {
            "These vectors differ from the stored rows. Check that the same model and scaling made both. If they are \
             new rows, build again with them included."
        }
        (true, false) => "These vectors show no drift from the stored rows.",
    };
    signs.map(|sign| format!("Drift, {}: {}.", sign.symptom, sign.finding)).chain([conclusion.to_owned()]).collect()
}

fn speed(evaluation: &Evaluation, rung: &Rung) -> Option<String> {
    let exact = evaluation.ladder.last().filter(|_| rung.asked < 1.0)?;
    Some(if rung.route == Route::Exact {
        "Searches at this recall measure every row. In a small index that is the quickest way; in a large one, ask \
         for less recall or compare the families."
            .to_owned()
    } else if evaluation.threshold < evaluation.info.threshold && rung.route == Route::Codes {
        "The bands are made for a higher threshold, so searches scan every code. For speed, build with this one.".into()
    } else {
        format!(
            "A search goes through the {}, reads {:.0} of {} rows, and runs at {:.1} times the speed of an exact one.",
            rung.route,
            rung.rows_read,
            evaluation.info.rows,
            exact.microseconds / rung.microseconds
        )
    })
}

fn lopsided_bits(
    info: &Info,
    &Advice { share_of_ones: target, for_lopsided_bits: remedy, .. }: &Advice,
) -> Option<String> {
    let shares = || info.bits.iter().flat_map(|word| &word.shares);
    let (lopsided, all) = (shares().filter(|&share| (share - target).abs() > 0.35).count(), shares().count());
    (lopsided * 5 > all)
        .then(|| format!("{lopsided} of {all} bits are the same for most rows, and tell little. {remedy}"))
}

fn repeated_bits(info: &Info) -> Option<String> {
    let worst = info.bits.iter().filter(|word| !word.correlated.is_empty()).map(|word| word.largest_correlation);
    Some(format!(
        "Some bits repeat each other, with a correlation of up to {:.2}. The rows vary in few directions, so fewer \
         bits may serve as well.",
        worst.reduce(f32::max)?
    ))
}

fn crowded_bucket(info: &Info, own: &Advice) -> Option<String> {
    let (largest, even) = (info.buckets.largest, info.rows / info.buckets.per_table);
    let remedy = if own.can_split_buckets { ", or build with more key bits" } else { "" };
    (largest * 10 > info.rows && largest > 8 * even).then(|| {
        let percent = 100 * largest / info.rows;
        format!("One bucket holds {percent}% of the rows, which slows its queries. Look for copies of one row{remedy}.")
    })
}

fn comparison(evaluation: &Evaluation) -> Option<String> {
    let comparison = evaluation.comparison.as_ref()?;
    let fastest = comparison.contenders.iter().find(|contender| !is_short(&contender.search));
    Some(fastest.map_or("On the sample, no family delivered the recall asked for.".to_owned(), |fastest| {
        format!(
            "On a sample of {} rows, the fastest family to deliver the recall was {}, through its {}. Buckets gain on \
             codes as the rows grow.",
            comparison.rows,
            fastest.name(),
            fastest.search.route
        )
    }))
}

fn few_results(evaluation: &Evaluation) -> Option<String> {
    let Evaluation { queries, queries_with_results: scored, .. } = *evaluation;
    (scored < queries)
        .then(|| format!("{scored} of the {queries} queries have a row to find, and recall rests on those."))
}

fn evidence(evaluation: &Evaluation) -> Option<String> {
    if evaluation.stored_queries {
        return Some(
            "Stored rows stood in for queries. If real queries differ from the rows, evaluate with those.".into(),
        );
    }
    (evaluation.queries < FEW_QUERIES)
        .then(|| format!("With fewer than {FEW_QUERIES} queries, the recall is rough and only large drift shows."))
}
