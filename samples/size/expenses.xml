<?xml version="1.0" encoding="UTF-8"?>
<Expenses>
  <Expense id="EX-01"><For>Taxi</For><Amount>12.50</Amount></Expense>
  <Expense id="EX-02"><For>Hotel</For><Amount>80.00</Amount></Expense>
  <Expense id="EX-03"><For>Parking</For><Amount>7.25</Amount></Expense>
  <Expense id="EX-04"><For>Flight</For><Amount>140.10</Amount></Expense>
  <Expense id="EX-05"><For>Dinner</For><Amount>33.40</Amount></Expense>
  <Expense id="EX-06"><For>Postage</For><Amount>9.99</Amount></Expense>
  <Expense id="EX-07"><For>Conference</For><Amount>250.00</Amount></Expense>
  <Expense id="EX-08"><For>Train</For><Amount>18.75</Amount></Expense>
  <Expense id="EX-09"><For>Books</For><Amount>61.20</Amount></Expense>
  <Expense id="EX-10"><For>Coffee</For><Amount>5.05</Amount></Expense>
  <Expense id="EX-11"><For>Car hire</For><Amount>44.00</Amount></Expense>
</Expenses>
