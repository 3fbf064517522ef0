<Shift>
  <Nurse><Name>Lena Wolff</Name></Nurse>
  <Nurse><Name>Sami Toure</Name></Nurse>
</Shift>
