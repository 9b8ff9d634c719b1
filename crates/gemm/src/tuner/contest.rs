//! Picks the fastest of many entrants in little time: a short heat for all, and a long final for a few.

use std::time::Duration;

use crate::Result;

const HEAT_LAP: Duration = Duration::from_micros(250);
const HEAT_ROUNDS: usize = 2;
const FINAL_LAP: Duration = Duration::from_millis(2);
const FINAL_ROUNDS: usize = 7;

/// The most that the heat sends on, and how far behind its fastest they may be.
const FINALISTS: usize = 4;
const FINALIST_MARGIN: f64 = 1.15;

/// The share of the favourite's time that a challenger must beat, so that noise alone changes no kernel.
const UPSET: f64 = 0.995;

/// Seconds a call, by entrant.
pub(super) struct Results {
    pub(super) heat: Vec<f64>,
    pub(super) last: Vec<Option<f64>>,
    pub(super) winner: usize,
}

/// Entrant 0 is the favourite, and always reaches the final. `race` times some entrants in laps of about a
/// given length, and returns each one's seconds a call in each of a number of rounds.
pub(super) fn hold(
    entrants: usize,
    mut race: impl FnMut(&[usize], Duration, usize) -> Result<Vec<Vec<f64>>>,
) -> Result<Results> {
    let mut field: Vec<usize> = (0..entrants).collect();
    // In so few rounds a disturbance only ever adds time, so the least is the best guess.
    let least = |rounds: Vec<f64>| rounds.into_iter().fold(f64::INFINITY, f64::min);
    let heat: Vec<f64> = race(&field, HEAT_LAP, HEAT_ROUNDS)?.into_iter().map(least).collect();

    field.sort_by(|&x, &y| heat[x].total_cmp(&heat[y]));
    let is_close = |entrant: &usize| heat[*entrant] <= FINALIST_MARGIN * heat[field[0]];
    let challengers = field.iter().copied().take(FINALISTS).filter(is_close).filter(|&entrant| entrant != 0);
    let finalists: Vec<usize> = [0].into_iter().chain(challengers).collect();

    let (mut last, mut winner) = (vec![None; entrants], (0, f64::INFINITY));
    for (&entrant, mut rounds) in finalists.iter().zip(race(&finalists, FINAL_LAP, FINAL_ROUNDS)?) {
        rounds.sort_by(f64::total_cmp);
        let median = rounds[rounds.len() / 2];
        last[entrant] = Some(median);
        let to_beat = if entrant == 0 { UPSET * median } else { median };
        if to_beat < winner.1 {
            winner = (entrant, to_beat);
        }
    }
    Ok(Results { heat, last, winner: winner.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entrant's time in the heat and in the final. The first round of each race is disturbed.
    fn results(times: &[(f64, f64)]) -> Results {
        let race = |entrants: &[usize], lap, rounds| {
            let time = |entrant: usize| if lap == HEAT_LAP { times[entrant].0 } else { times[entrant].1 };
            let laps =
                |&entrant| (0..rounds).map(|round| if round == 0 { 99.0 } else { time(entrant) }).collect();
            Ok(entrants.iter().map(laps).collect())
        };
        hold(times.len(), race).unwrap()
    }

    #[test]
    fn the_final_decides_among_those_who_were_close_in_the_heat() {
        let results = results(&[(20.0, 20.0), (10.0, 10.5), (12.0, 1.0), (10.5, 10.2)]);
        assert_eq!(results.heat, [20.0, 10.0, 12.0, 10.5]);
        assert_eq!((results.last, results.winner), (vec![Some(20.0), Some(10.5), None, Some(10.2)], 3));
    }

    #[test]
    fn the_favourite_loses_only_by_more_than_noise() {
        assert_eq!(results(&[(10.0, 10.0), (9.0, 9.98)]).winner, 0);
        assert_eq!(results(&[(10.0, 10.0), (9.0, 9.9)]).winner, 1);
        assert_eq!(results(&[(10.0, 10.0)]).winner, 0);
    }

    #[test]
    fn few_reach_the_final() {
        let times: Vec<_> = (0..9).map(|entrant| (10.0 - 0.01 * f64::from(entrant), 10.0)).collect();
        assert_eq!(results(&times).last.iter().flatten().count(), FINALISTS + 1);
    }
}
