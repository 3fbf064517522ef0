<?xml version="1.0" encoding="UTF-8"?>
<Employees>
  <Employee><ID>E1</ID><Name>Asha</Name><Office>Lisbon</Office><Award>120.00</Award></Employee>
  <Employee><ID>E2</ID><Name>Bruno</Name><Office>Oslo</Office><Award>75.50</Award></Employee>
  <Employee><ID>E3</ID><Name>Carla</Name><Office>Lisbon</Office><Award>500.00</Award></Employee>
  <Employee><ID>E4</ID><Name>Deniz</Name><Office>Nairobi</Office><Award>42.25</Award></Employee>
  <Employee><ID>E5</ID><Name>Eli</Name><Office>Oslo</Office><Award>310.00</Award></Employee>
  <Employee><ID>E6</ID><Name>Femi</Name><Office>Nairobi</Office><Award>88.80</Award></Employee>
  <Employee><ID>E7</ID><Name>Greta</Name><Office>Oslo</Office><Award>500</Award></Employee>
  <Employee><ID>E8</ID><Name>Hiro</Name><Office>Lisbon</Office><Award>64.10</Award></Employee>
  <Employee><ID>E9</ID><Name>Ida</Name><Office>Quito</Office><Award>205.35</Award></Employee>
</Employees>
