"use strict";

const PAGE_SIZE = 25;
const TYPING_PAUSE_MS = 250;
const SORT_KEYS = {
  ratio: (item) => item.ratio,
  baseline: (item) => item.times[0],
  new: (item) => item.times[1],
  rounds: (item) => item.rounds,
};

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function caseRow(item) {
  const label = element("td", "case", item.label);
  label.append(element("small", "", item.remark), element("code", "", item.repro));
  const numbers = [...item.texts, item.rounds || ""].map((text) => element("td", "number", text));
  const row = document.createElement("tr");
  row.append(element("td", item.outcome, item.outcome), ...numbers, label);
  return row;
}

function showArm(section, report, arm) {
  const find = (selector) => section.querySelector(selector);
  let cases, start, typing;

  function showPage(first) {
    start = first;
    const page = cases.slice(start, start + PAGE_SIZE);
    find(".cases tbody").replaceChildren(...page.map(caseRow));
    find(".position").textContent = page.length
      ? `${start + 1} to ${start + page.length} of ${cases.length}`
      : "No case matches.";
    find(".previous").disabled = start === 0;
    find(".next").disabled = start + PAGE_SIZE >= cases.length;
  }

  function sort() {
    const header = find("[aria-sort]");
    const key = SORT_KEYS[header.firstChild.dataset.sort];
    const sign = header.ariaSort === "ascending" ? 1 : -1;
    cases.sort((a, b) => !key(a) - !key(b) || sign * (key(a) - key(b)) || 0);
    showPage(0);
  }

  function filter() {
    const words = find(".search").value.toLowerCase().split(/\s+/);
    const outcomes = find(".outcome").value;
    cases = arm.cases.filter((item) => {
      const text = `${item.label} ${item.remark} ${item.repro}`.toLowerCase();
      return (!outcomes || outcomes.includes(item.outcome)) && words.every((word) => text.includes(word));
    });
    sort();
    drawCharts(find(".charts"), report, arm, cases);
  }

  find(".search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(filter, TYPING_PAUSE_MS);
  };
  find(".outcome").onchange = filter;
  find(".previous").onclick = () => showPage(start - PAGE_SIZE);
  find(".next").onclick = () => showPage(start + PAGE_SIZE);
  for (const button of section.querySelectorAll("[data-sort]")) {
    button.onclick = () => {
      const order = button.parentNode.ariaSort === "descending" ? "ascending" : "descending";
      find("[aria-sort]").removeAttribute("aria-sort");
      button.parentNode.ariaSort = order;
      sort();
    };
  }
  filter();
}

const report = JSON.parse(document.getElementById("data").textContent);
document.querySelectorAll(".arm").forEach((section, index) => showArm(section, report, report.arms[index]));
